// Puts repeated lines in the place of the links that stand for them, as a hop is opened. blocks.py says why.
const lines = new Map();

function linesOf(element) {
  if (!element.dataset.count) return [element];
  const start = Number(element.dataset.start);
  return lines.get(element.getAttribute("href")).slice(start, start + Number(element.dataset.count));
}

function restore(part) {
  const links = part.querySelectorAll("a[data-count]");
  if (!links.length) return;
  // A link leads to an earlier block, so going down the page resolves each in one step.
  for (const block of document.querySelectorAll(".block")) {
    if (!lines.has("#" + block.id)) lines.set("#" + block.id, [...block.children].flatMap(linesOf));
    if (block.contains(links[links.length - 1])) break;
  }
  for (const link of links) {
    const copies = document.createDocumentFragment();
    for (const line of linesOf(link)) copies.append(line.cloneNode(true));
    link.replaceWith(copies);
  }
}

document.addEventListener("toggle", (event) => event.target.matches(".part[open]") && restore(event.target), true);
