const pictures = JSON.parse(document.getElementById("pictures").textContent);

function showNode(number) {
  const dialog = document.getElementById(`node-${number}`);
  dialog?.showModal();
  for (const log of dialog?.querySelectorAll(".log") ?? []) log.scrollTop = log.scrollHeight;
}

document.addEventListener("click", ({ target }) => {
  const row = target.closest("[data-node]");
  if (row) showNode(row.dataset.node);
  else if (target.matches("dialog")) target.close(); // Only its backdrop is not covered.
});

async function draw() {
  for (const place of document.querySelectorAll(".picture")) {
    const { data, layout } = pictures[place.id];
    await Plotly.newPlot(place, data, layout, {
      responsive: true,
      displaylogo: false,
      modeBarButtons: [["zoom2d", "pan2d", "autoScale2d", "resetScale2d", "toImage"]],
    });
    place.on("plotly_click", ({ points: [{ customdata }] }) => {
      if (Number.isInteger(customdata)) showNode(customdata);
    });
    place.on("plotly_clickannotation", ({ annotation }) => showNode(annotation.name));
    await new Promise((resume) => setTimeout(resume)); // The answers show before the last picture.
  }
  document.body.classList.add("drawn");
}

draw().finally(() => {
  if (!("live" in document.body.dataset)) return;
  // Not while somebody reads a node or an error.
  setInterval(() => document.querySelector("[open]") || location.reload(), 10_000);
});
