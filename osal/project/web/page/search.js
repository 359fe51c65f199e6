// The box that finds a class by its name, or adds one.

import { element } from "./board.js";

export function openSearch(dialog, names, { choose, add }) {
  const [input, list] = dialog.children;
  let chosen = 0;

  function draw() {
    const typed = input.value.trim();
    const place = (name) => (name.toLowerCase() === typed.toLowerCase() ? -0.5 : name.toLowerCase().indexOf(typed.toLowerCase()));
    const matches = names.filter((name) => place(name) !== -1).sort((a, b) => place(a) - place(b));
    const options = matches.slice(0, 10).map((name) => [name, () => choose(name)]);
    // Adding is never the first choice, so that a slip of the finger makes no class.
    if (typed && !matches.some((name) => place(name) < 0)) options.push([`Add the class “${typed}”`, () => add(typed)]);
    chosen = Math.min(Math.max(chosen, matches.length ? 0 : -1), options.length - 1);
    list.replaceChildren(
      ...options.map(([text, action], index) => {
        const onclick = () => (dialog.close(), action());
        return element("button", { className: index === chosen ? "wide chosen" : "wide", onclick }, text);
      }),
    );
  }

  input.value = "";
  input.oninput = () => ((chosen = -1), draw());
  input.onkeydown = (event) => {
    if (!["Enter", "ArrowUp", "ArrowDown"].includes(event.key) || event.isComposing) return;
    event.preventDefault();
    event.stopPropagation();
    if (event.key === "Enter") return list.children[chosen]?.click();
    chosen += event.key === "ArrowUp" ? -1 : 1;
    draw();
  };
  draw();
  dialog.showModal();
}
