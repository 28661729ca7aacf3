// Runs in each frame. Without `check` it reads the frame; with it, it gives that one element, or
// null if the element is no longer what it was.
({ check, maxControls, maxText }) => {
  const key = Symbol.for("synapse");
  const state = (document[key] ??= {
    prefix: Math.random().toString(36).slice(2),
    count: 0,
    byElement: new WeakMap(),
    byId: new Map(),
    passwords: new WeakSet(),
  });
  const short = (text, most = 100) => (text ?? "").slice(0, 20 * most).replace(/\s+/g, " ").trim().slice(0, most);
  const ROLES = /^(button|link|checkbox|radio|switch|tab|menuitem\w*|option|combobox|textbox|searchbox|slider|treeitem)$/;
  const INPUTS = { checkbox: "checkbox", radio: "radio", submit: "button", button: "button", reset: "button", image: "button" };

  const roleOf = (element, isPointer) => {
    const given = element.getAttribute("role");
    if (element.localName === "input") {
      if (element.type === "password") state.passwords.add(element); // It stays one when it is revealed.
      if (state.passwords.has(element)) return "password";
      return ["hidden", "file"].includes(element.type) ? null : (INPUTS[element.type] ?? "textbox");
    }
    if (element.localName === "select") return "select";
    if (ROLES.test(given)) return given;
    if (element.localName === "textarea" || (element.isContentEditable && !element.parentElement?.isContentEditable)) return "textbox";
    if (element.localName === "a" && element.hasAttribute("href")) return "link";
    const isClickable = element.onclick || (isPointer && element.localName !== "label");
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
      () => element.placeholder || element.title || element.querySelector("img[alt]")?.alt || element.getAttribute("name"),
    ];
    for (const source of sources) {
      const name = short(source() || "");
      if (name) return name;
    }
    return "";
  };

  // A list may keep its buttons and change the rows that they belong to.
  const rowOf = (element) => short(element.closest("tr,li,[role=row],[role=listitem]")?.innerText, 80);
  const identity = (element, role) => JSON.stringify([role, nameOf(element, role), rowOf(element), element.getAttribute("href")]);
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
      return value && `= ${JSON.stringify(value)}`;
    }
    const states = ["checked", "selected", "expanded", "pressed"].filter((name) => element.getAttribute(`aria-${name}`) === "true");
    return (element.checked ? ["checked"] : states).map((name) => `(${name})`).join(" ");
  };

  if (check) {
    const known = state.byId.get(check);
    const element = known?.element.deref();
    return element?.isConnected && identity(element, known.role) === known.identity ? element : null;
  }

  const controls = [];
  const lines = [];
  let isLineOpen = false;
  const walk = (element, parentIsPointer, isInControl) => {
    const style = getComputedStyle(element);
    const isField = element.matches("input,select,textarea");
    // A styled checkbox is often a transparent one.
    const isShown = style.display === "contents" || element.checkVisibility({ checkOpacity: !isField });
    if (!isShown || element.inert || element.matches("script,style,noscript,iframe,object")) return;
    const isVisible = style.visibility === "visible";
    const isPointer = style.cursor === "pointer";
    const role = isVisible && element !== document.body && roleOf(element, isPointer && !parentIsPointer && !isInControl);
    if (role && !isDisabled(element)) {
      const box = element.getBoundingClientRect();
      if (box.width && box.height) controls.push({ element, role, isAbove: box.bottom < 0 });
    }
    if (isField) return;
    const isBlock = !/^(inline|contents|table-cell)/.test(style.display) || element.localName === "br";
    isLineOpen &&= !isBlock;
    const assigned = element.assignedNodes?.() ?? [];
    const isFolded = element.localName === "details" && !element.open;
    for (const node of assigned.length ? assigned : (element.shadowRoot ?? element).childNodes) {
      if (node.nodeType === Node.ELEMENT_NODE) walk(node, isPointer, isInControl || !!role);
      else if (node.nodeType === Node.TEXT_NODE && isVisible && !isFolded && (isLineOpen || node.data.trim())) {
        if (!isLineOpen) lines.push({ element, text: "" });
        lines.at(-1).text += node.data;
        isLineOpen = true;
      }
    }
    if (isLineOpen && (role || style.display === "table-cell")) lines.at(-1).text += " ";
    isLineOpen &&= !isBlock;
  };
  const isFrameShown = innerWidth && innerHeight && (window.frameElement?.checkVisibility({ checkVisibilityCSS: true, checkOpacity: true }) ?? true);
  const top = document.querySelector("dialog:modal") ?? document.body ?? document.documentElement;
  if (isFrameShown && top) walk(top, false, false);

  // What does not fit is left out, first what lies above the view. Scrolling brings in the rest.
  const windowOf = (items, sizeOf, room, isAbove) => {
    let [start, total] = [0, items.reduce((sum, item) => sum + sizeOf(item), 0)];
    while (total > room && start < items.length && isAbove(items[start])) total -= sizeOf(items[start++]);
    let end = start;
    while (end < items.length && (room -= sizeOf(items[end])) >= 0) end++;
    return [start, end];
  };
  for (const line of lines) line.text = short(line.text, maxText - 1);
  const [firstLine, endLine] = windowOf(lines, (line) => line.text.length + 1, maxText, (line) => line.element.getBoundingClientRect().bottom < 0);
  const [first, end] = windowOf(controls, () => 1, maxControls, (control) => control.isAbove);
  const tops = [controls[end], lines[endLine]].filter(Boolean).map((item) => item.element.getBoundingClientRect().top);

  return {
    title: short(document.title, 200),
    text: lines.slice(firstLine, endLine).map((line) => line.text).join("\n"),
    hasAbove: first + firstLine > 0,
    nextTop: tops.length ? Math.min(...tops) : null,
    controls: controls.slice(first, end).map(({ element, role }) => {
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
