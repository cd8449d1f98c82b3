// Builds and updates the document. Strings only ever become text nodes, so no name can turn into markup.

const SVG_TAGS = new Set(["svg", "g", "rect", "line", "path", "text"]);

export function make(tag, attributes = {}, ...children) {
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}

const keyOf = (node) => node?.dataset?.key;

/** Make the children of `shown` equal those of `wanted`, changing only what differs, so focus and selection stay.
 * A child with a `data-key` also stays when others come or go before it. */
export function patch(shown, wanted) {
  const nodes = [...wanted.childNodes];
  const keys = new Set(nodes.map(keyOf).filter(Boolean));
  nodes.forEach((node, place) => {
    const key = keyOf(node);
    const match = key && [...shown.childNodes].slice(place).find((old) => keyOf(old) === key);
    while (match && shown.childNodes[place] !== match) shown.childNodes[place].remove();
    const old = shown.childNodes[place];
    if (!old) shown.append(node);
    else if (!match && keys.has(keyOf(old))) old.before(node);
    else if (old.nodeName !== node.nodeName || keyOf(old) !== key) old.replaceWith(node);
    else if (node.nodeType === Node.TEXT_NODE) old.data === node.data || (old.data = node.data);
    else if (!old.isEqualNode(node)) {
      for (const { name } of [...old.attributes]) {
        if (name !== "open" && !node.hasAttribute(name)) old.removeAttribute(name);
      }
      for (const { name, value } of node.attributes) old.getAttribute(name) === value || old.setAttribute(name, value);
      patch(old, node);
    }
  });
  while (shown.childNodes.length > nodes.length) shown.lastChild.remove();
}
