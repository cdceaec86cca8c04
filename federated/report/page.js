// Sorts a table by the column whose heading is pressed. Cells without a value go last either way.
const collator = new Intl.Collator("en", { numeric: true });

for (const button of document.querySelectorAll("th button")) {
  button.addEventListener("click", () => {
    const heading = button.parentElement;
    const body = heading.closest("table").tBodies[0];
    const isText = heading.classList.contains("text");
    const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    const rows = [...body.rows].map((row) => {
      const text = row.cells[heading.cellIndex].textContent;
      return { row, text, value: isText ? 0 : parseFloat(text.replace(/[,<>]/g, "")) };
    });
    const compare = (a, b) => (isText ? collator.compare(a.text, b.text) : a.value - b.value);
    rows.sort((a, b) => isNaN(a.value) - isNaN(b.value) || sign * compare(a, b) || 0);
    for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    body.append(...rows.map(({ row }) => row));
  });
}
