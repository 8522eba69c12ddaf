/* Zoom, search and details for the flame graph that flame.c writes. Names are untrusted, so they
 * are only ever set as textContent. */
"use strict";

(function () {
    const MIN_WIDTH = 960;
    const CONTROLS_WIDTH = 520;
    const LABEL_MIN_COLUMNS = 3;
    const HINT = "Each box is a function, below its caller. Click to zoom; / searches, Esc resets.";

    const svg = document.documentElement;
    const margin = Number(svg.dataset.margin);
    const padding = Number(svg.dataset.padding);
    const glyph = Number(svg.dataset.glyph);
    const barTop = Number(svg.dataset.bar);
    const graph = document.getElementById("boxes");
    const bar = document.getElementById("bar");
    const details = bar.querySelector(".details");

    const boxes = Array.from(graph.children, readBox);
    const boxOf = new Map(boxes.map(box => [box.element, box]));
    const root = boxes[0];
    const leftToRight = boxes.slice(1).sort((a, b) => a.start - b.start || a.depth - b.depth);
    let zoomed = root;

    const holder = document.createElementNS(svg.namespaceURI, "foreignObject");
    const controls = addHtml(holder, "div", { id: "controls" });
    const matched = addHtml(controls, "span", { id: "matched" });
    const query = addHtml(controls, "input", {
        id: "search", type: "search", placeholder: "Search: text or /regexp/", spellcheck: false,
    });
    const resetButton = addHtml(controls, "button", { id: "reset", textContent: "Reset" });

    function readBox(element) {
        const [title, rect, label] = element.children;
        const [name, ...facts] = title.textContent.split("\n");
        const start = Number(element.dataset.start);
        const weight = Number(element.dataset.weight);
        const depth = Number(element.dataset.depth);

        return { element, rect, label, name, facts, start, weight, depth, end: start + weight };
    }

    function addHtml(parent, tag, properties) {
        const element = document.createElementNS("http://www.w3.org/1999/xhtml", tag);

        return parent.appendChild(Object.assign(element, properties));
    }

    function pageWidth() {
        return Math.max(svg.getBoundingClientRect().width, MIN_WIDTH);
    }

    /* East Asian scripts and emoji take about two columns. */
    function columnsOf(character) {
        return character >= "\u2e80" ? 2 : 1;
    }

    function fit(text, columns) {
        let head = "";
        let used = 0;

        if (columns < LABEL_MIN_COLUMNS)
            return "";
        for (const character of text) {
            used += columnsOf(character);
            if (used > columns)
                return head + "\u2026";
            if (used < columns)
                head += character;
        }
        return text;
    }

    /* As perfctl's tables have it: 0% and 100% only if it is. */
    function percent(share) {
        if (share === 0 || share === 1)
            return `${share * 100}%`;
        if (share < 0.0005)
            return "<0.1%";
        return share >= 0.9995 ? ">99.9%" : `${(share * 100).toFixed(1)}%`;
    }

    function draw() {
        const page = pageWidth();
        const scale = (page - 2 * margin) / zoomed.weight;

        holder.setAttribute("x", page - margin - CONTROLS_WIDTH + 3);
        for (const box of boxes) {
            const start = Math.max(box.start, zoomed.start);
            const width = (Math.min(box.end, zoomed.end) - start) * scale;
            const x = margin + (start - zoomed.start) * scale;

            box.element.classList.toggle("hidden", width <= 0);
            box.element.classList.toggle("caller", box.depth < zoomed.depth);
            if (width <= 0)
                continue;
            box.rect.setAttribute("x", x);
            box.rect.setAttribute("width", width > 5 ? width - 1 : width * 0.8);
            box.label.setAttribute("x", x + padding);
            box.label.textContent = fit(box.name, Math.floor((width - 2 * padding) / glyph));
        }
    }

    function zoom(box) {
        zoomed = box;
        draw();
        search();
    }

    /* Throws for a regular expression that is not valid. */
    function matcher(text) {
        if (/^\/.+\/$/.test(text)) {
            const pattern = new RegExp(text.slice(1, -1));

            return name => pattern.test(name);
        }
        return name => name.toLowerCase().includes(text.toLowerCase());
    }

    /* The share of `whole` whose stacks hold a match. A match below another adds nothing, and
     * boxes that were left out may hold more. */
    function describeMatches(whole) {
        let weight = 0;
        let counted = whole.start;
        let unsure = root.element.classList.contains("pruned");

        for (const box of leftToRight) {
            const end = Math.min(box.end, whole.end);

            if (end <= counted || box.start >= whole.end)
                continue;
            if (box.element.classList.contains("match")) {
                weight += end - Math.max(box.start, whole.start);
                counted = end;
            } else if (box.element.classList.contains("pruned")) {
                unsure = true;
            }
        }
        if (unsure && weight < whole.weight)
            return `\u2265 ${Math.floor(1000 * weight / whole.weight) / 10}%`;
        return percent(weight / whole.weight);
    }

    function search() {
        let matches = null;

        matched.textContent = "";
        try {
            matches = query.value ? matcher(query.value) : null;
        } catch (error) {
            matched.textContent = "Not a valid regular expression";
        }
        graph.classList.toggle("searching", matches !== null);
        for (const box of leftToRight)
            box.element.classList.toggle("match", matches !== null && matches(box.name));
        if (matches) {
            const ofZoom = zoomed === root ? "" : ` (${describeMatches(zoomed)} of zoom)`;

            matched.textContent = `Matched ${describeMatches(root)}${ofZoom}`;
        }
    }

    function reset() {
        query.value = "";
        zoom(root);
    }

    function showDetails(box) {
        const columns = Math.floor((pageWidth() - 2 * margin) / glyph);
        const facts = box ? box.facts.map(fact => ` \u00b7 ${fact}`).join("") : "";
        const name = box ? fit(box.name, Math.max(columns - facts.length, columns / 3)) : HINT;

        details.textContent = fit(name + facts, columns);
    }

    function onKey(event) {
        const find = event.key === "f" && (event.ctrlKey || event.metaKey);

        if (event.key === "Escape") {
            reset();
        } else if (find || (event.key === "/" && event.target !== query)) {
            event.preventDefault();
            query.focus();
        }
    }

    graph.addEventListener("click", event => zoom(boxOf.get(event.target.parentNode) || zoomed));
    graph.addEventListener("mouseover", event => showDetails(boxOf.get(event.target.parentNode)));
    graph.addEventListener("mouseout", () => showDetails(null));
    query.addEventListener("input", search);
    resetButton.addEventListener("click", reset);
    window.addEventListener("keydown", onKey);
    window.addEventListener("resize", draw);
    window.addEventListener("scroll", () => {
        bar.setAttribute("transform", `translate(0 ${Math.max(window.scrollY - barTop, 0)})`);
    });

    holder.setAttribute("y", barTop + 2);
    holder.setAttribute("width", CONTROLS_WIDTH);
    holder.setAttribute("height", 32);
    bar.appendChild(holder);
    svg.classList.add("live");
    svg.setAttribute("width", "100%");
    svg.style.minWidth = `${MIN_WIDTH}px`;
    draw();
    showDetails(null);
})();
