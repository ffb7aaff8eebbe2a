"use strict";

// choose puts a violation above the timeline, and picks out its moment and its allocations.
function choose(scenario, n) {
  const entry = scenario.querySelector(`.findings > [data-n="${n}"]`);
  if (entry) scenario.querySelector(".lead").replaceChildren(...entry.cloneNode(true).children);
  for (const mark of scenario.querySelectorAll("[data-n]")) mark.classList.toggle("chosen", mark.dataset.n === n);
  for (const row of scenario.querySelectorAll(".alloc")) {
    row.classList.toggle("picked", row.querySelector(`[data-n="${n}"]`) !== null);
  }
}

function show(id) {
  const target = document.getElementById(id);
  if (!target?.matches(".scenario")) return;
  document.querySelector(".current")?.classList.remove("current");
  target.classList.add("current");
  target.open = true;
  target.scrollIntoView();
}

addEventListener("click", ({ target }) => {
  const link = target.closest('a[href^="#"]');
  const mark = target.closest("[data-n]");
  if (link) show(link.hash.slice(1));
  if (mark && getSelection().isCollapsed) {
    const scenario = mark.closest(".scenario");
    const listed = mark.closest(".findings");
    choose(scenario, mark.dataset.n);
    if (listed) scenario.querySelector(".lead").scrollIntoView({ block: "nearest" });
  }
});
addEventListener("hashchange", () => show(location.hash.slice(1)));
document.querySelector("main").focus(); // so that the keys scroll it
show(location.hash.slice(1) || document.body.dataset.first);
