// Draws each figure as it nears the screen, in the colours of the current scheme.
"use strict";

const drawn = new Set();

function draw(chart) {
  const style = getComputedStyle(document.documentElement);
  const withColours = (key, value) =>
    key.endsWith("color") ? style.getPropertyValue(value).trim() : value;
  const { data, layout } = JSON.parse(chart.dataset.figure, withColours);
  Plotly.react(chart, data, layout, { displayModeBar: false, responsive: true });
  drawn.add(chart);
}

const nearing = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) {
      if (isIntersecting) {
        nearing.unobserve(target);
        setTimeout(draw, 0, target); // One a task, so that the page scrolls meanwhile.
      }
    }
  },
  { rootMargin: "600px" },
);

document.querySelectorAll(".chart").forEach((chart) => nearing.observe(chart));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => drawn.forEach(draw));
