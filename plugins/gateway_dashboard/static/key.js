// The admin key, and forgetting it in every tab.

const NAME = "gateway-key";
const tabs = new BroadcastChannel("gateway-lock");
const stores = [sessionStorage, localStorage];

export const key = {
  get: () => sessionStorage.getItem(NAME) ?? localStorage.getItem(NAME),
  keep: (value, forGood) => (forGood ? localStorage : sessionStorage).setItem(NAME, value),
};

/** Reloading leaves none of the data in the page. */
function leave() {
  sessionStorage.clear();
  localStorage.removeItem(NAME);
  location.reload();
}

export function lock() {
  tabs.postMessage("lock");
  leave();
}

/** The gateway has refused the key. Another tab may have stored the next one already. */
export function forget(refused) {
  for (const store of stores) if (store.getItem(NAME) === refused) store.removeItem(NAME);
  location.reload();
}

tabs.onmessage = leave;
