# The default primary config. It is empty because defaults live with the code that uses them, and
# `cascnet train --show` prints them. Every config group can be selected without being listed here.
{}
