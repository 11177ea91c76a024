"""Tables as text, LaTeX and HTML, and cells as data frames. Whatever users wrote stays text in each."""
