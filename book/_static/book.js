// What CSS cannot see or do: which table columns hold words, what is too wide for its box, closing
// a drawer, and a search that knows the papers' section numbers.
(() => {
  const all = (selector) => [...document.querySelectorAll(selector)];

  const alignWords = (table) => {
    const rows = [...table.rows].map((row) => [...row.cells].reverse());
    const body = rows.slice(table.tHead?.rows.length ?? 0);
    body[0]?.forEach((_, column) => {
      if (!body.some((cells) => /^\p{L}{2}/u.test(cells[column]?.textContent ?? ""))) return;
      rows.forEach((cells) => cells[column]?.classList.add("mtl-words"));
    });
  };

  // Every node is measured before any is changed, so that the page is laid out once.
  const mark = (selector, name, test) => {
    const nodes = all(`.bd-article :is(${selector})`), found = nodes.map(test);
    nodes.forEach((node, i) => node.classList.toggle(name, found[i]));
  };
  const BOXES = `pre, div.math, figure > a, .mtl-wide, .mtl-scroll, .mtl-scrolls, .output.text_html,
    .pst-scrollable-table-container`;
  // A box keeps its cue until its width changes, since the cue can alter what Chromium measures.
  const tooNarrow = new WeakMap();
  const markWide = () => {
    mark("span.math", "mtl-wide", (formula) => {
      const room = formula.parentElement.closest("p, li, dd, div").clientWidth;
      return formula.querySelector("mjx-math")?.getBoundingClientRect().width > room;
    });
    mark(BOXES, "mtl-scrolls", (box) => {
      if (box.scrollWidth > box.clientWidth + 1) tooNarrow.set(box, box.clientWidth);
      return tooNarrow.get(box) === box.clientWidth;
    });
  };

  addEventListener("load", async () => {
    all(".mtl-table table").forEach(alignWords);
    await window.MathJax?.startup?.promise;
    markWide();
    let frame;
    const soon = () => {
      cancelAnimationFrame(frame);
      frame = requestAnimationFrame(markWide);
    };
    for (const event of ["resize", "toggle", "change", "transitionend"]) addEventListener(event, soon, true);
  });

  addEventListener("click", ({ target }) => target.closest("a[href]")?.closest("dialog")?.close());

  // The page's contents follow the ledger's filter.
  addEventListener("change", ({ target }) => {
    if (!target.closest(".mtl-filter")) return;
    for (const link of all(".bd-toc-nav a")) {
      link.parentElement.hidden = !document.getElementById(link.hash.slice(1))?.offsetParent;
    }
  });

  // Sphinx's search looks for `splitQuery` and `Scorer`. publish/_search.py indexes the same words.
  const WORD = /\b(?:[a-z]\.|(?:algorithm|equation|figure|lemma|problem|table|theorem) )\d+|[\p{L}\p{N}_]+/giu;
  window.splitQuery = (query) => query.replaceAll("(", "").replace(/\s+/g, " ").match(WORD) ?? [];
  document.addEventListener("DOMContentLoaded", () => {
    if (!window.Scorer) return;
    // From disk, a browser refuses to fetch the pages that the summaries come from.
    DOCUMENTATION_OPTIONS.SHOW_SEARCH_SUMMARY = location.protocol !== "file:";
    // A summary comes from the article, and not from the list of contents that is there for print.
    const { htmlToText } = Search;
    Search.htmlToText = (html, anchor) =>
      htmlToText(`<main role="main">${html.match(/<article.*<\/article>/s)}</main>`, anchor);
    const query = new URLSearchParams(location.search).get("q")?.trim().toLowerCase();
    Scorer.score = (result) => {
      if (result[2].startsWith("#index-")) result[2] = ""; // the page itself, which is listed once
      const [page, title, anchor, , score] = result;
      if (!anchor && title.toLowerCase().includes(query)) return score + 20;
      // The gallery's pages share their headings, and would bury the chapter that explains them.
      return page.startsWith("notebooks/gallery_") ? score - 20 : score;
    };
  });
})();
