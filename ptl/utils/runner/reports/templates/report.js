const list = document.getElementById("tests");
const tests = [...list.children];
const texts = tests.map((test) => test.textContent.toLowerCase());
const search = document.getElementById("search");
const order = document.getElementById("order");
const buttons = [...document.querySelectorAll("button[data-filter]")];
let wanted = "";

function filter() {
  const words = search.value.toLowerCase().split(/\s+/);
  tests.forEach((test, index) => {
    const kind = !wanted || test.dataset.kinds.split(" ").includes(wanted);
    test.hidden = !(kind && words.every((word) => texts[index].includes(word)));
  });
  buttons.forEach((button) => button.setAttribute("aria-pressed", button.dataset.filter === wanted));
  const shown = tests.filter((test) => !test.hidden).length;
  document.getElementById("shown").textContent = `${shown} of ${tests.length} shown`;
}

function sort() {
  const key = (test) => Number(test.dataset[order.value] ?? 0) * (order.value === "seconds" ? -1 : 1);
  [...tests].sort((a, b) => key(a) - key(b)).forEach((test) => list.append(test));
}

buttons.forEach((button) => button.addEventListener("click", () => {
  wanted = wanted === button.dataset.filter ? "" : button.dataset.filter;
  filter();
}));
search.addEventListener("input", filter);
order.addEventListener("change", sort);
// A log's cause is near its end.
document.querySelectorAll("details.log").forEach((log) => log.addEventListener("toggle", () => {
  log.lastElementChild.scrollTop = log.lastElementChild.scrollHeight;
}));
document.getElementById("controls").hidden = false;
filter();
