// Two things that CSS cannot see: which table columns hold words, and which formulas are too wide.
window.addEventListener("load", async () => {
  for (const table of document.querySelectorAll(".mtl-table table")) {
    const rows = [...table.rows].map((row) => [...row.cells].reverse());
    const body = rows.slice(table.tHead?.rows.length ?? 0);
    body[0]?.forEach((_, column) => {
      if (!body.some((cells) => /^\p{L}{2}/u.test(cells[column]?.textContent ?? ""))) return;
      rows.forEach((cells) => cells[column]?.classList.add("mtl-words"));
    });
  }
  await window.MathJax?.startup?.promise;
  const scrollWideFormulas = () => {
    for (const formula of document.querySelectorAll(".bd-article span.math")) {
      const room = formula.closest("p, li, dd, div").clientWidth;
      const width = formula.querySelector("mjx-math")?.getBoundingClientRect().width;
      formula.classList.toggle("mtl-wide", width > room);
    }
  };
  scrollWideFormulas();
  window.addEventListener("resize", scrollWideFormulas);
});
