// Reads one frame of a page for `view.py`, and returns its title, its text and its controls, within
// `maxText` and `maxControls`. Two other arguments make it do something else instead:
// - `findId`: return the element with that id, or null if it is gone or has changed.
// - `scrollToOmitted`: scroll to what the last reading left out, and return whether there was any.
({ findId, scrollToOmitted, maxControls, maxText }) => {
  // This state lasts from one call to the next, for as long as the document does.
  const key = Symbol.for("synapse");
  const state = (document[key] ??= {
    prefix: Math.random().toString(36).slice(2),
    count: 0,
    byElement: new WeakMap(),
    byId: new Map(),
    passwordFields: new WeakSet(),
    passwordValues: new Set(),
  });
  // Collapse whitespace and truncate. The first slice keeps this fast on a huge text.
  const shorten = (text, maxLength = 100) => (text ?? "").slice(0, 20 * maxLength).replace(/\s+/g, " ").trim().slice(0, maxLength);
  const INTERACTIVE_ROLES = /^(button|link|checkbox|radio|switch|tab|menuitem\w*|option|combobox|textbox|searchbox|slider|treeitem)$/;
  const INPUT_FORMAT_EXAMPLES = { date: "2001-12-31", time: "23:59", "datetime-local": "2001-12-31T23:59", month: "2001-12", color: "#ff0000" };
  const ROLE_BY_INPUT_TYPE = { checkbox: "checkbox", radio: "radio", submit: "button", button: "button", reset: "button", image: "button" };

  const isToggle = (element) => ["checkbox", "radio"].includes(element?.type);
  // A styled checkbox is often hidden, and its label is what a person clicks.
  const isBehindLabel = (input) =>
    isToggle(input) && input.labels.length > 0 &&
    (!input.checkVisibility({ checkOpacity: true, checkVisibilityCSS: true }) || input.offsetWidth < 2 || getComputedStyle(input).pointerEvents === "none");

  // Return an element's role in the table of controls, or null if it is not a control.
  const roleOf = (element, isPointer) => {
    const explicitRole = element.getAttribute("role");
    if (element.localName === "label") return isBehindLabel(element.control) && !element.control.disabled ? element.control.type : null;
    if (element.localName === "input") {
      // A password field still counts as one when it is revealed, even as a new element.
      const isMasked = element.type === "password" || getComputedStyle(element).webkitTextSecurity !== "none";
      if (isMasked || (state.passwordValues.has(element.value) && !state.byElement.has(element))) state.passwordFields.add(element);
      if (state.passwordFields.has(element) && element.value) state.passwordValues.add(element.value);
      if (state.passwordFields.has(element)) return "password";
      if (isBehindLabel(element)) return null;
      return ["hidden", "file"].includes(element.type) ? null : (ROLE_BY_INPUT_TYPE[element.type] ?? "textbox");
    }
    if (element.localName === "select") return "select";
    if (INTERACTIVE_ROLES.test(explicitRole)) return explicitRole;
    if (element.localName === "textarea" || (element.isContentEditable && !element.parentElement?.isContentEditable)) return "textbox";
    if (element.localName === "a" && element.hasAttribute("href")) return "link";
    const isClickable = element.onclick || isPointer;
    return ["button", "summary"].includes(element.localName) || isClickable ? "button" : null;
  };

  // Return a label's text, without that of the fields inside it.
  const labelText = (label) =>
    [...label.childNodes].map((node) => (node.matches?.("select,textarea,input") ? "" : (node.innerText ?? node.textContent))).join("");

  // Return a control's name: the first of these sources that is not empty.
  const nameOf = (element, role) => {
    const root = element.getRootNode();
    const labelledBy = element.getAttribute("aria-labelledby")?.split(/\s+/).map((id) => root.getElementById(id)?.innerText ?? "");
    const isField = ["textbox", "password", "select"].includes(role);
    const slottedText = () => [...element.querySelectorAll("slot")].flatMap((slot) => slot.assignedNodes()).map((node) => node.textContent).join(" ");
    const sources = [
      () => element.getAttribute("aria-label"),
      () => labelledBy?.join(" "),
      () => (element.matches("input,select,textarea") ? [...(element.labels ?? [])].map(labelText).join(" ") : ""),
      () => (isField ? "" : element.localName === "input" ? role === "button" && (element.value || element.alt || element.type) : element.innerText || slottedText()),
      () => element.placeholder || element.title || element.querySelector("img[alt]")?.alt,
      () => element.querySelector("[aria-label]")?.getAttribute("aria-label") || element.querySelector("svg title")?.textContent,
      () => element.getAttribute("name"),
    ];
    for (const source of sources) {
      const name = shorten(source() || "");
      if (name) return name;
    }
    return "";
  };

  // Return the text of the row around a control. It is part of the control's identity, because a
  // list may keep its buttons and change the rows that they belong to.
  const rowOf = (element, role) => {
    let row = element.closest("tr,li,[role=row],[role=listitem]");
    if (!row && role === "button") {
      row = element.parentElement;
      while (row?.parentElement && row.textContent.trim() === element.textContent.trim()) row = row.parentElement;
      if (row?.matches("body,html,form") || row?.textContent.length > 300) row = null;
    }
    return shorten(row?.innerText, 80);
  };
  // Times, durations and percentages, which can change while a row stays the same.
  const CHANGING_NUMBERS = /\b\d+(:\d\d)+|\b[\d.]+ ?(ms|s|m|h|secs?|seconds?|mins?|minutes?)\b|\d+ ?%/g;
  // Return what must stay the same for an element to keep its id.
  const identityOf = (element, role) =>
    JSON.stringify([role, nameOf(element, role), rowOf(element, role).replace(CHANGING_NUMBERS, "…"), element.getAttribute("href")]);
  const isDisabled = (element) => element.matches(":disabled,[aria-disabled=true]");

  // Return a control's value or state. A password is never shown.
  const detailOf = (element, role) => {
    if (role === "password") return element.value ? "(filled)" : "";
    if (role === "select") {
      const options = [...element.options].filter((option) => !option.disabled).map((option) => shorten(option.label, 40));
      const selection = [...element.selectedOptions].map((option) => shorten(option.label, 40)).join(", ");
      return `= ${JSON.stringify(selection)} of ${JSON.stringify(options.slice(0, 25))}` + (options.length > 25 ? ` and ${options.length - 25} more` : "");
    }
    if (role === "textbox") {
      const value = shorten(element.value ?? element.innerText, 200);
      const formatNote = INPUT_FORMAT_EXAMPLES[element.type] && `(as ${INPUT_FORMAT_EXAMPLES[element.type]})`;
      const invalidNote = element.matches(":user-invalid") && `(invalid: ${shorten(element.validationMessage)})`;
      return [value && `= ${JSON.stringify(value)}`, formatNote, invalidNote].filter(Boolean).join(" ");
    }
    const states = ["checked", "selected", "expanded", "pressed"].filter((name) => element.getAttribute(`aria-${name}`) === "true");
    return ((element.control ?? element).checked ? ["checked"] : states).map((name) => `(${name})`).join(" ");
  };

  if (findId) {
    const record = state.byId.get(findId);
    const element = record?.element.deref();
    return element?.isConnected && identityOf(element, record.role) === record.identity ? element : null;
  }

  // Return where a control or a line of text is, relative to the viewport.
  const boxOf = (item) => {
    if (item.box) return item.box;
    const range = new Range();
    range.setStart(item.node, Math.min(item.offset, item.node.length));
    range.setEnd(item.node, Math.min(item.offset + 1000, item.node.length));
    const { top } = range.getClientRects()[0] ?? item.element.getBoundingClientRect();
    return { top, bottom: top + 20 };
  };
  if (scrollToOmitted) {
    let scroller = state.firstOmitted?.element;
    if (!scroller?.isConnected) return false;
    const isScrollable = (element) => element.scrollHeight > element.clientHeight && /auto|scroll/.test(getComputedStyle(element).overflowY);
    while (scroller && (scroller === document.body || !isScrollable(scroller))) scroller = scroller.parentElement ?? scroller.getRootNode().host;
    const scrollerTop = scroller && scroller !== document.documentElement ? scroller.getBoundingClientRect().top : 0;
    (scroller ?? document.scrollingElement).scrollBy({ top: boxOf(state.firstOmitted).top - scrollerTop - 50, behavior: "instant" });
    return true;
  }

  const controls = [];
  const lines = [];
  // Whether the next text continues the last line.
  let isLineOpen = false;
  // Add a text node to `lines` in short pieces, so that a long text can be shown in part.
  const addText = (node, element, keepsLineBreaks) => {
    for (const { 0: text, index } of node.data.matchAll(keepsLineBreaks ? /\n|.{1,1000}/g : /[^]{1,1000}/g)) {
      isLineOpen &&= !(keepsLineBreaks && text === "\n") && lines.at(-1).text.length < 1000;
      if (!isLineOpen && !text.trim()) continue;
      if (!isLineOpen) lines.push({ element, node, offset: index, text: "" });
      lines.at(-1).text += text;
      isLineOpen = true;
    }
  };
  // Collect the visible controls and text in an element, including its shadow DOM.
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
    const isClosedDetails = element.localName === "details" && !element.open;
    for (const node of assigned.length ? assigned : (element.shadowRoot ?? element).childNodes) {
      if (node.nodeType === Node.ELEMENT_NODE) walk(node, isPointer, isInControl || !!role);
      else if (node.nodeType === Node.TEXT_NODE && isVisible && !isClosedDetails) addText(node, element, style.whiteSpace.startsWith("pre"));
    }
    if (isLineOpen && (role || /table-cell|inline-/.test(style.display))) lines.at(-1).text += " ";
    isLineOpen &&= !isBlock;
  };
  const isFrameShown = innerWidth && innerHeight && (window.frameElement?.checkVisibility({ checkVisibilityCSS: true, checkOpacity: true }) ?? true);
  const root = document.querySelector("dialog:modal") ?? document.body ?? document.documentElement;
  if (isFrameShown && root) walk(root, false, false);

  const omitted = [];
  // Return the items that fit in `budget`, and add the others to `omitted`. What is in view has
  // priority, then what is below it, and last what is above it, which gets a distance over 1e9.
  const selectWhatFits = (items, sizeOf, budget) => {
    if (items.reduce((sum, item) => sum + sizeOf(item), 0) <= budget) return items;
    for (const item of items) {
      const { top, bottom } = boxOf(item);
      item.distance = bottom < 0 ? 1e9 - bottom : Math.max(0, top);
    }
    for (const item of [...items].sort((a, b) => a.distance - b.distance)) {
      if ((item.isOmitted = (budget -= sizeOf(item)) < 0)) omitted.push(item);
    }
    return items.filter((item) => !item.isOmitted);
  };
  for (const line of lines) line.text = shorten(line.text, 2100);
  const text = selectWhatFits(lines, (line) => line.text.length + 1, maxText).map((line) => line.text).join("\n");
  const shownControls = selectWhatFits(controls, () => 1, maxControls);
  [state.firstOmitted] = omitted.filter((item) => item.distance < 1e9).sort((a, b) => a.distance - b.distance);

  return {
    title: shorten(document.title, 200),
    text,
    hasAbove: omitted.some((item) => item.distance >= 1e9),
    hasBelow: !!state.firstOmitted,
    isCrossOrigin: window !== window.top && !window.frameElement,
    passwordNames: controls.filter(({ role }) => role === "password").map(({ element }) => element.name),
    controls: shownControls.map(({ element, role }) => {
      const identity = identityOf(element, role);
      let record = state.byElement.get(element);
      if (record?.identity !== identity) {
        record = { id: `${state.prefix}-${state.count++}`, element: new WeakRef(element), role, identity };
        state.byElement.set(element, record);
        state.byId.set(record.id, record);
      }
      const [, name, row] = JSON.parse(identity);
      return { id: record.id, role, name, row, detail: detailOf(element, role) };
    }),
  };
}
