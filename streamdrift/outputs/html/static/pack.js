// Draws one chart at a time, so that the pack can be read meanwhile, and the rest before printing.

const waiting = [...document.querySelectorAll(".plot")];

function drawNext() {
  const plot = waiting.shift();
  draw(plot, JSON.parse(plot.dataset.figure), { responsive: false });
}

(function keepDrawing() {
  if (!waiting.length) return;
  drawNext();
  setTimeout(keepDrawing);
})();
addEventListener("beforeprint", () => { while (waiting.length) drawNext(); });
