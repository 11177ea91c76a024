# Runs that are meant to differ from the first release's, by the correction that docs/upgrading.md names.
# `rows` lists the rows of each sweep that have other ids, at one scale or more. `curves` lists the methods of
# curves.json that have another id, and so may train differently.
{}
