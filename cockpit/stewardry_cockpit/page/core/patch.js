// Updates what is on screen to look like what has just been built. A control that is replaced loses the focus, and
// the click that is under way on it.

const CONTROLS = "a, button, summary";
const FIELDS = "form, input, select, textarea";

/** For each element, the selector and the attributes that it was built from, with its listeners. */
const built = new WeakMap();

function dispatch(event) {
  built.get(this).attributes[`on${event.type}`]?.(event);
}

/** Sets what differs from last time. What came from elsewhere stays, such as a `details` that was opened. */
export function describe(element, selector, attributes) {
  const before = built.get(element)?.attributes ?? {};
  built.set(element, { selector, attributes });
  for (const name of Object.keys({ ...before, ...attributes })) {
    const value = attributes[name];
    if (value === before[name]) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), dispatch);
    else if (name === "value" && element.localName === "textarea") element.value = value;
    else if (value === false || value == null) element.removeAttribute(name);
    else element.setAttribute(name, value === true ? "" : value);
  }
}

/** What tells one control from another. */
export const identity = (control) =>
  control.dataset.key ?? control.getAttribute("href") ?? control.ariaLabel ?? control.textContent;

/** Nodes of one kind can stand for each other. A control never becomes another one, and a field has no kind. */
function kind(node) {
  if (node instanceof Text) return "#text";
  if (!built.has(node) || node.matches(FIELDS) || node.querySelector(FIELDS)) return null;
  const { selector } = built.get(node);
  return node.matches(`${CONTROLS}, [data-key]`) ? `${selector} ${identity(node)}` : selector;
}

/** A row or a panel is known by its first control, wherever it has moved to. */
function kindAndControl(node) {
  const control = node.querySelector?.(CONTROLS);
  return control && kind(node) && `${kind(node)} ${identity(control)}`;
}

/** For each new node, the child of `parent` that can stand for it, if there is one. */
function pair(parent, nodes) {
  const pairs = new Map(nodes.filter((node) => node.parentNode === parent).map((node) => [node, node]));
  for (const keyOf of [kindAndControl, kind]) {
    const taken = new Set(pairs.values());
    const free = Map.groupBy([...parent.childNodes].filter((child) => !taken.has(child)), keyOf);
    for (const node of nodes.filter((each) => !pairs.has(each))) {
      const key = keyOf(node);
      if (key && free.get(key)?.length) pairs.set(node, free.get(key).shift());
    }
  }
  return pairs;
}

function update(old, node) {
  if (old instanceof Text) {
    if (old.data !== node.data) old.data = node.data;
    return;
  }
  const { selector, attributes } = built.get(node);
  describe(old, selector, attributes);
  patch(old, [...node.childNodes]);
}

/** Makes the children of `parent` look like `nodes`, with as few of them replaced or moved as it can. */
export function patch(parent, nodes) {
  const pairs = pair(parent, nodes);
  const staying = new Set(pairs.values());
  for (const child of [...parent.childNodes]) if (!staying.has(child)) child.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    const child = pairs.get(node) ?? node;
    if (child !== node) update(child, node);
    if (child === next) next = next.nextSibling;
    else parent.insertBefore(child, next);
  }
}
