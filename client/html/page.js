// Sorts a table by the heading that is clicked: numbers largest first, names from A, and the other
// way round at the next click. What was not measured stays last.
"use strict";

(function () {
    const collator = new Intl.Collator(undefined, { numeric: true });

    function sort(table, heading) {
        const body = table.tBodies[0];
        const cells = Array.from(body.rows, row => row.cells[heading.cellIndex]);
        const numeric = heading.classList.contains("number") ||
            cells.some(cell => "value" in cell.dataset);
        const before = heading.getAttribute("aria-sort");
        const ascending = before ? before === "descending" : !numeric;
        const sign = ascending ? 1 : -1;

        function compare(a, b) {
            if (!numeric)
                return sign * collator.compare(a.textContent, b.textContent);
            return ("value" in b.dataset) - ("value" in a.dataset) ||
                sign * (a.dataset.value - b.dataset.value) || 0;
        }

        for (const other of heading.parentNode.cells)
            other.removeAttribute("aria-sort");
        heading.setAttribute("aria-sort", ascending ? "ascending" : "descending");
        cells.sort(compare);
        body.textContent = "";
        for (const cell of cells)
            body.append(cell.parentNode);
    }

    for (const heading of document.querySelectorAll("thead th")) {
        const button = document.createElement("button");

        button.append(...heading.childNodes);
        heading.append(button);
        heading.addEventListener("click", () => sort(heading.closest("table"), heading));
    }
})();
