// The images on show: their groups, the cursor and the marks. Names are only ever set as text.

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export class Board {
  // `kind` is "batch", "audit", "like" or "review". `actions` has `confirm(group)`, `enlarge()` and `inTurn(action)`.
  constructor(kind, title, items, order, actions) {
    Object.assign(this, { kind, title, marked: new Set() });
    const nameOf = (item) => (kind === "review" ? item.answer : (item.suggestion ?? ""));
    this.groups = [...new Set([...order, ...items.map(nameOf)])]
      .map((name) => ({ name, items: items.filter((item) => nameOf(item) === name) }))
      .filter((group) => group.items.length);
    this.items = this.groups.flatMap((group) => group.items);
    this.cursor = this.items.find((item) => item.open) ?? this.items[0];
    this.node = element("div", { className: kind === "review" ? "" : "asking" });
    this.node.append(...this.groups.map((group) => this.#section(group, actions)));
  }

  get group() {
    return this.groups.find((group) => group.items.includes(this.cursor));
  }

  // What a class's key applies to.
  get targets() {
    return this.marked.size ? [...this.marked] : this.cursor ? [this.cursor] : [];
  }

  // An image that has not been drawn cannot have been checked.
  confirmable(group) {
    if (!group?.name || this.kind === "review") return [];
    return group.items.filter((item) => item.open && !this.marked.has(item) && item.image.naturalWidth);
  }

  move(step) {
    this.cursor = this.items[this.items.indexOf(this.cursor) + step] ?? this.cursor;
  }

  moveRow(direction) {
    const from = this.cursor.node.getBoundingClientRect();
    const distance = ({ node }) => {
      const box = node.getBoundingClientRect();
      const down = direction * (box.top - from.top);
      return down > 1 ? 100 * down + Math.abs(box.left - from.left) : Infinity;
    };
    this.cursor = this.items.reduce((best, item) => (distance(item) < distance(best) ? item : best), this.cursor);
  }

  // On to the next open image: in this group while it has one, so that Enter never reaches a group unawares.
  advance() {
    if (!this.cursor || this.cursor.open) return;
    const later = (items) => [...items.slice(items.indexOf(this.cursor)), ...items];
    this.cursor = [...later(this.group.items), ...later(this.items)].find((item) => item.open) ?? this.cursor;
  }

  draw(scroll = true) {
    const current = this.group;
    for (const item of this.items) {
      item.node.classList.toggle("cursor", item === this.cursor);
      item.node.classList.toggle("marked", this.marked.has(item));
      item.node.classList.toggle("answered", !item.open);
      item.caption.textContent = item.open && item.answer ? `was ${item.answer}` : item.answer;
      item.caption.className = ["unknown", "skip"].includes(item.answer) ? "" : "known";
    }
    for (const group of this.groups) {
      const count = this.confirmable(group).length;
      group.node.classList.toggle("current", group === current);
      group.button.hidden = !count;
      group.button.replaceChildren(`Confirm ${count} `, group === current ? element("kbd", {}, "Enter") : "");
    }
    if (scroll && current) {
      if (current.node.offsetHeight < innerHeight - 90) current.node.scrollIntoView({ block: "nearest" });
      this.cursor.node.scrollIntoView({ block: "nearest" });
    }
  }

  #section(group, actions) {
    const heading = this.kind === "review" ? group.name : group.name ? `${group.name}?` : "No suggestion";
    group.button = element("button", { onclick: () => actions.confirm(group) });
    const top = element("div", {}, element("h3", {}, heading), group.button);
    const grid = element("div", { className: "grid" }, ...group.items.map((item) => this.#tile(item, actions)));
    return (group.node = element("section", {}, top, grid));
  }

  #tile(item, actions) {
    item.image = element("img", { src: `image/${item.key}`, alt: item.id, draggable: false });
    item.image.onload = () => this.draw(false);
    item.caption = element("figcaption");
    const mark = (event) => {
      const [first, last] = [this.cursor, item].map((each) => this.items.indexOf(each)).sort((a, b) => a - b);
      if (event.shiftKey) this.items.slice(first, last + 1).forEach((each) => this.marked.add(each));
      else if (!this.marked.delete(item)) this.marked.add(item);
      this.cursor = item;
      this.draw(false);
    };
    const properties = { title: item.id, onclick: (event) => actions.inTurn(() => mark(event)), ondblclick: actions.enlarge };
    return (item.node = element("figure", properties, item.image, item.caption));
  }
}
