"""Names that a browser, matplotlib, a spreadsheet or BrainNet Viewer would act on."""

SITES = ["<script>x=1</script>", '"><img src=//a.invalid>', r"$\oops{$ &amp;", "=1+1 北京\x1b"]
NETWORKS = ["</text><b>", r"$\x$", "_hidden", "@SUM(A1)"]
REGIONS = ["<i>left</i>", "=cmd|' /C calc'!A0", "# Área 2", "海马", *(f"r{i}" for i in range(4, 16))]
COLUMN = "<u>age</u>"
