// Draws a chart in the page's own fonts and colours.

function draw(plot, { data, layout }, config = {}) {
  const style = getComputedStyle(plot);
  const [muted, line, card] = ["--muted", "--line", "--card"].map((name) => style.getPropertyValue(name));
  const axis = { automargin: true, fixedrange: true, ticklabelstandoff: 5, gridcolor: line, zerolinecolor: line };
  return Plotly.react(plot, data, {
    font: { family: style.fontFamily, size: 11, color: muted },
    margin: { l: 8, r: 8, t: 26, b: 8 },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    hovermode: "x unified",
    hoverlabel: { bgcolor: card },
    ...layout,
    xaxis: { ...axis, showgrid: false, ...layout.xaxis },
    yaxis: { ...axis, ...layout.yaxis },
  }, { displayModeBar: false, responsive: true, ...config });
}
