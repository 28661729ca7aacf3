// Runs in each frame, and reads it. With `check`, it gives that one element instead, or null if the
// element is no longer what it was. With `advance`, it scrolls to what the last reading left out.
({ check, advance, maxControls, maxText }) => {
  const key = Symbol.for("synapse");
  const state = (document[key] ??= {
    prefix: Math.random().toString(36).slice(2),
    count: 0,
    byElement: new WeakMap(),
    byId: new Map(),
    passwords: new WeakSet(),
    secrets: new Set(),
  });
  const short = (text, most = 100) => (text ?? "").slice(0, 20 * most).replace(/\s+/g, " ").trim().slice(0, most);
  const ROLES = /^(button|link|checkbox|radio|switch|tab|menuitem\w*|option|combobox|textbox|searchbox|slider|treeitem)$/;
  const FORMS = { date: "2001-12-31", time: "23:59", "datetime-local": "2001-12-31T23:59", month: "2001-12", color: "#ff0000" };
  const INPUTS = { checkbox: "checkbox", radio: "radio", submit: "button", button: "button", reset: "button", image: "button" };

  const isToggle = (element) => ["checkbox", "radio"].includes(element?.type);
  // A styled checkbox is often hidden, and its label is what a person clicks.
  const isBehindLabel = (input) =>
    isToggle(input) && input.labels.length > 0 &&
    (!input.checkVisibility({ checkOpacity: true, checkVisibilityCSS: true }) || input.offsetWidth < 2 || getComputedStyle(input).pointerEvents === "none");

  const roleOf = (element, isPointer) => {
    const given = element.getAttribute("role");
    if (element.localName === "label") return isBehindLabel(element.control) && !element.control.disabled ? element.control.type : null;
    if (element.localName === "input") {
      // A password stays one when it is revealed, even in a new element.
      const isMasked = element.type === "password" || getComputedStyle(element).webkitTextSecurity !== "none";
      if (isMasked || (state.secrets.has(element.value) && !state.byElement.has(element))) state.passwords.add(element);
      if (state.passwords.has(element) && element.value) state.secrets.add(element.value);
      if (state.passwords.has(element)) return "password";
      if (isBehindLabel(element)) return null;
      return ["hidden", "file"].includes(element.type) ? null : (INPUTS[element.type] ?? "textbox");
    }
    if (element.localName === "select") return "select";
    if (ROLES.test(given)) return given;
    if (element.localName === "textarea" || (element.isContentEditable && !element.parentElement?.isContentEditable)) return "textbox";
    if (element.localName === "a" && element.hasAttribute("href")) return "link";
    const isClickable = element.onclick || isPointer;
    return ["button", "summary"].includes(element.localName) || isClickable ? "button" : null;
  };

  const labelText = (label) =>
    [...label.childNodes].map((node) => (node.matches?.("select,textarea,input") ? "" : (node.innerText ?? node.textContent))).join("");

  const nameOf = (element, role) => {
    const root = element.getRootNode();
    const named = element.getAttribute("aria-labelledby")?.split(/\s+/).map((id) => root.getElementById(id)?.innerText ?? "");
    const isField = ["textbox", "password", "select"].includes(role);
    const slotted = () => [...element.querySelectorAll("slot")].flatMap((slot) => slot.assignedNodes()).map((node) => node.textContent).join(" ");
    const sources = [
      () => element.getAttribute("aria-label"),
      () => named?.join(" "),
      () => (element.matches("input,select,textarea") ? [...(element.labels ?? [])].map(labelText).join(" ") : ""),
      () => (isField ? "" : element.localName === "input" ? role === "button" && (element.value || element.alt || element.type) : element.innerText || slotted()),
      () => element.placeholder || element.title || element.querySelector("img[alt]")?.alt,
      () => element.querySelector("[aria-label]")?.getAttribute("aria-label") || element.querySelector("svg title")?.textContent,
      () => element.getAttribute("name"),
    ];
    for (const source of sources) {
      const name = short(source() || "");
      if (name) return name;
    }
    return "";
  };

  // A list may keep its buttons and change the rows that they belong to.
  const rowOf = (element, role) => {
    let row = element.closest("tr,li,[role=row],[role=listitem]");
    if (!row && role === "button") {
      row = element.parentElement;
      while (row?.parentElement && row.textContent.trim() === element.textContent.trim()) row = row.parentElement;
      if (row?.matches("body,html,form") || row?.textContent.length > 300) row = null;
    }
    return short(row?.innerText, 80);
  };
  const CLOCKS = /\b\d+(:\d\d)+|\b[\d.]+ ?(ms|s|m|h|secs?|seconds?|mins?|minutes?)\b|\d+ ?%/g;
  const identity = (element, role) =>
    JSON.stringify([role, nameOf(element, role), rowOf(element, role).replace(CLOCKS, "…"), element.getAttribute("href")]);
  const isDisabled = (element) => element.matches(":disabled,[aria-disabled=true]");

  const detailOf = (element, role) => {
    if (role === "password") return element.value ? "(filled)" : "";
    if (role === "select") {
      const options = [...element.options].filter((option) => !option.disabled).map((option) => short(option.label, 40));
      const chosen = [...element.selectedOptions].map((option) => short(option.label, 40)).join(", ");
      return `= ${JSON.stringify(chosen)} of ${JSON.stringify(options.slice(0, 25))}` + (options.length > 25 ? ` and ${options.length - 25} more` : "");
    }
    if (role === "textbox") {
      const value = short(element.value ?? element.innerText, 200);
      const form = FORMS[element.type] && `(as ${FORMS[element.type]})`;
      const fault = element.matches(":user-invalid") && `(invalid: ${short(element.validationMessage)})`;
      return [value && `= ${JSON.stringify(value)}`, form, fault].filter(Boolean).join(" ");
    }
    const states = ["checked", "selected", "expanded", "pressed"].filter((name) => element.getAttribute(`aria-${name}`) === "true");
    return ((element.control ?? element).checked ? ["checked"] : states).map((name) => `(${name})`).join(" ");
  };

  if (check) {
    const known = state.byId.get(check);
    const element = known?.element.deref();
    return element?.isConnected && identity(element, known.role) === known.identity ? element : null;
  }

  const boxOf = (item) => {
    if (item.box) return item.box;
    const range = new Range();
    range.setStart(item.node, Math.min(item.offset, item.node.length));
    range.setEnd(item.node, Math.min(item.offset + 1000, item.node.length));
    const { top } = range.getClientRects()[0] ?? item.element.getBoundingClientRect();
    return { top, bottom: top + 20 };
  };
  if (advance) {
    let pane = state.next?.element;
    if (!pane?.isConnected) return false;
    const scrolls = (element) => element.scrollHeight > element.clientHeight && /auto|scroll/.test(getComputedStyle(element).overflowY);
    while (pane && (pane === document.body || !scrolls(pane))) pane = pane.parentElement ?? pane.getRootNode().host;
    const start = pane && pane !== document.documentElement ? pane.getBoundingClientRect().top : 0;
    (pane ?? document.scrollingElement).scrollBy({ top: boxOf(state.next).top - start - 50, behavior: "instant" });
    return true;
  }

  const controls = [];
  const lines = [];
  let isLineOpen = false;
  // In short pieces, so that a long text can be shown in part.
  const addText = (node, element, keepsBreaks) => {
    for (const { 0: text, index } of node.data.matchAll(keepsBreaks ? /\n|.{1,1000}/g : /[^]{1,1000}/g)) {
      isLineOpen &&= !(keepsBreaks && text === "\n") && lines.at(-1).text.length < 1000;
      if (!isLineOpen && !text.trim()) continue;
      if (!isLineOpen) lines.push({ element, node, offset: index, text: "" });
      lines.at(-1).text += text;
      isLineOpen = true;
    }
  };
  const walk = (element, parentIsPointer, isInControl) => {
    const style = getComputedStyle(element);
    const isField = element.matches("input,select,textarea");
    const isShown = style.display === "contents" || element.checkVisibility({ checkOpacity: !isToggle(element) && element.localName !== "select" });
    const isCollapsed = /hidden|clip/.test(style.overflowY) && !style.display.startsWith("inline") && style.display !== "contents" && element !== document.body && !element.clientHeight;
    if (!isShown || isCollapsed || element.inert || element.matches("script,style,noscript,iframe,object")) return;
    const isVisible = style.visibility === "visible";
    const isPointer = style.cursor === "pointer";
    const role = isVisible && element !== document.body && roleOf(element, isPointer && !parentIsPointer && !isInControl);
    if (role && !isDisabled(element)) {
      const box = element.getBoundingClientRect();
      if (box.width && box.height && box.right > -1000) controls.push({ element, role, box });
    }
    if (isField) return;
    const isBlock = !/^(inline|contents|table-cell)/.test(style.display) || element.localName === "br";
    isLineOpen &&= !isBlock;
    const assigned = element.assignedNodes?.() ?? [];
    const isFolded = element.localName === "details" && !element.open;
    for (const node of assigned.length ? assigned : (element.shadowRoot ?? element).childNodes) {
      if (node.nodeType === Node.ELEMENT_NODE) walk(node, isPointer, isInControl || !!role);
      else if (node.nodeType === Node.TEXT_NODE && isVisible && !isFolded) addText(node, element, style.whiteSpace.startsWith("pre"));
    }
    if (isLineOpen && (role || /table-cell|inline-/.test(style.display))) lines.at(-1).text += " ";
    isLineOpen &&= !isBlock;
  };
  const isFrameShown = innerWidth && innerHeight && (window.frameElement?.checkVisibility({ checkVisibilityCSS: true, checkOpacity: true }) ?? true);
  const start = document.querySelector("dialog:modal") ?? document.body ?? document.documentElement;
  if (isFrameShown && start) walk(start, false, false);

  // If not all fits, what is in view comes first, then what lies below, and last what lies above.
  const leftOut = [];
  const windowOf = (items, sizeOf, room) => {
    if (items.reduce((sum, item) => sum + sizeOf(item), 0) <= room) return items;
    for (const item of items) {
      const { top, bottom } = boxOf(item);
      item.distance = bottom < 0 ? 1e9 - bottom : Math.max(0, top);
    }
    for (const item of [...items].sort((one, other) => one.distance - other.distance)) {
      if ((item.isOut = (room -= sizeOf(item)) < 0)) leftOut.push(item);
    }
    return items.filter((item) => !item.isOut);
  };
  for (const line of lines) line.text = short(line.text, 2100);
  const text = windowOf(lines, (line) => line.text.length + 1, maxText).map((line) => line.text).join("\n");
  const shown = windowOf(controls, () => 1, maxControls);
  [state.next] = leftOut.filter((item) => item.distance < 1e9).sort((one, other) => one.distance - other.distance);

  return {
    title: short(document.title, 200),
    text,
    hasAbove: leftOut.some((item) => item.distance >= 1e9),
    hasBelow: !!state.next,
    isForeign: window !== window.top && !window.frameElement,
    passwordNames: controls.filter(({ role }) => role === "password").map(({ element }) => element.name),
    controls: shown.map(({ element, role }) => {
      const now = identity(element, role);
      let known = state.byElement.get(element);
      if (known?.identity !== now) {
        known = { id: `${state.prefix}-${state.count++}`, element: new WeakRef(element), role, identity: now };
        state.byElement.set(element, known);
        state.byId.set(known.id, known);
      }
      const [, name, row] = JSON.parse(now);
      return { id: known.id, role, name, row, detail: detailOf(element, role) };
    }),
  };
}
