// Runs before a page's own scripts, and notes for snapshot.js which elements listen for clicks.
(() => {
  const CLICKS = new Set(["click", "mousedown", "mouseup", "pointerdown", "pointerup"]);
  const listening = new WeakSet();
  Object.defineProperty(window, Symbol.for("gateway.listening"), { value: listening });
  EventTarget.prototype.addEventListener = new Proxy(EventTarget.prototype.addEventListener, {
    apply(add, target, args) {
      if (CLICKS.has(args[0]) && target instanceof Element) listening.add(target);
      return Reflect.apply(add, target, args);
    },
  });
})();
