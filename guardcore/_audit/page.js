const form = document.getElementById("filter");
const sites = [...document.querySelectorAll(".site")].map((site) => ({
  site,
  wasOpen: site.open,
  heals: [...site.querySelectorAll("article")].map((heal) => ({
    heal,
    text: `${site.querySelector("summary b").textContent} ${heal.textContent}`.toLowerCase(),
  })),
}));

function filter() {
  const chosen = new FormData(form);
  const kinds = chosen.getAll("kind");
  const words = chosen.get("text").toLowerCase().split(/\s+/).filter(Boolean);
  let shown = 0;
  for (const { site, wasOpen, heals } of sites) {
    for (const { heal, text } of heals) {
      const count = Number(chosen.has("passed") ? heal.dataset.passed : heal.dataset.count);
      heal.hidden = !(count && kinds.includes(heal.dataset.kind) && words.every((word) => text.includes(word)));
      shown += heal.hidden ? 0 : count;
    }
    site.hidden = heals.every(({ heal }) => heal.hidden);
    site.open = wasOpen || words.length > 0;
  }
  document.getElementById("shown").textContent = `${shown.toLocaleString("en")} shown`;
  document.getElementById("nothing").hidden = shown > 0;
}

if (form) {
  form.addEventListener("input", filter);
  form.addEventListener("submit", (event) => event.preventDefault());
  filter();
}
