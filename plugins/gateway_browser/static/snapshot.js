// Lists what can be read and acted on in one frame. Its answer is as untrusted as the page.
({ most, textLength, fieldLength }) => {
  const ROLES = {
    a: "link", button: "button", select: "combobox", summary: "button", textarea: "textbox",
  };
  const INPUT_ROLES = {
    button: "button", checkbox: "checkbox", file: "button", image: "button", number: "spinbutton",
    radio: "radio", range: "slider", reset: "button", search: "searchbox", submit: "button",
  };
  const WIDGETS = [
    "button", "checkbox", "combobox", "link", "menuitem", "menuitemcheckbox", "menuitemradio",
    "option", "radio", "searchbox", "slider", "spinbutton", "switch", "tab", "textbox", "treeitem",
  ];
  const ACTIONABLE = [
    "a[href], button, input, select, summary, textarea",
    "[contenteditable]:not([contenteditable=false]), [tabindex]:not([tabindex^='-'])",
    ...WIDGETS.map((role) => `[role=${role}]`),
  ].join();
  const HANDLERS = ["onclick", "onmousedown", "onmouseup", "onpointerdown", "onpointerup"];

  const tidy = (text) => String(text ?? "").replace(/\s+/g, " ").trim();
  const isField = (element) => element.matches("input, select, textarea");

  const visible = (element) => {
    const { width, height } = element.getBoundingClientRect();
    return width > 0 && height > 0 && element.checkVisibility({ visibilityProperty: true });
  };

  const listening = window[Symbol.for("gateway.listening")];
  const hasHandler = (element) =>
    listening?.has(element) || HANDLERS.some((handler) => element[handler]);

  // Where an ancestor handles the clicks, only the cursor tells. Children inherit it.
  const looksClickable = (element, parent) =>
    getComputedStyle(element).cursor === "pointer" &&
    getComputedStyle(parent).cursor !== "pointer" &&
    !element.closest("a[href], button, summary");

  const actionable = (element, parent) =>
    element.matches(ACTIONABLE) || hasHandler(element) || looksClickable(element, parent);

  const roleOf = (element) =>
    element.getAttribute("role") ||
    (element.localName === "input" && (INPUT_ROLES[element.type] ?? "textbox")) ||
    ROLES[element.localName] ||
    (element.isContentEditable ? "textbox" : "generic");

  const labelText = (label, field) =>
    [...label.childNodes].filter((node) => node !== field).map((node) => node.textContent).join("");

  const nameOf = (element) => {
    const ids = element.getAttribute("aria-labelledby")?.split(/\s+/) ?? [];
    return [
      ids.map((id) => element.getRootNode().getElementById(id)?.textContent).join(" "),
      element.getAttribute("aria-label"),
      [...(element.labels ?? [])].map((label) => labelText(label, element)).join(" "),
      element.matches("input:is([type=button], [type=reset], [type=submit])") ? element.value : "",
      isField(element) || element.isContentEditable ? "" : element.innerText ?? element.textContent,
      element.querySelector("img[alt]")?.alt,
      ...["alt", "title", "placeholder", "name"].map((name) => element.getAttribute(name)),
    ].map(tidy).find(Boolean);
  };

  const valueOf = (element) => {
    if (element.matches("input:is([type=checkbox], [type=radio])"))
      return element.checked ? "checked" : "unchecked";
    if (element.matches("input[type=password]")) return element.value && "(hidden)";
    if (element.matches("select")) return [...element.selectedOptions].map((o) => o.label).join(", ");
    if (element.matches("a")) return element.getAttribute("href");
    if (isField(element)) return roleOf(element) === "button" ? "" : element.value;
    if (element.isContentEditable) return element.innerText;
    const checked = { true: "checked", false: "unchecked" }[element.ariaChecked];
    return checked ?? element.ariaValueNow;
  };

  const childrenOf = (node) => {
    const assigned = node.localName === "slot" ? node.assignedNodes() : [];
    return assigned.length ? assigned : (node.shadowRoot ?? node).childNodes;
  };

  let elements = [];
  let texts = [];
  const range = document.createRange();
  const walk = (parent) => {
    for (const node of childrenOf(parent)) {
      if (node.nodeType === Node.ELEMENT_NODE) {
        if (actionable(node, parent) && visible(node)) elements.push(node);
        const folded = node.matches("details:not([open])");
        if (folded) elements.push(...[...node.querySelectorAll(":scope > summary")].filter(visible));
        else if (!isField(node)) walk(node);
      } else if (node.nodeType === Node.TEXT_NODE && node.data.trim()) {
        range.selectNode(node);
        const { height, bottom } = range.getBoundingClientRect();
        if (height && getComputedStyle(parent).visibility === "visible")
          texts.push({ text: tidy(node.data), bottom });
      }
    }
  };
  if (document.body) walk(document.body);

  // When not everything fits, start at the viewport, so that scrolling reveals the rest.
  const total = elements.length;
  if (total > most) elements = elements.filter((e) => e.getBoundingClientRect().bottom > 0);
  elements = elements.slice(0, most);
  const joined = () => texts.map(({ text }) => text).join(" ");
  if (joined().length > textLength) texts = texts.filter(({ bottom }) => bottom > 0);

  const cut = (text, length) => tidy(text).slice(0, 2 * length + 2);
  return {
    elements,
    facts: {
      total,
      text: cut(joined(), textLength),
      elements: elements.map((element) => ({
        role: cut(roleOf(element), fieldLength),
        name: cut(nameOf(element), fieldLength),
        value: cut(valueOf(element), fieldLength),
        disabled: element.matches(":disabled, [aria-disabled=true]"),
      })),
    },
  };
}
