# How the libraries are linked on macOS. Sets link_options.

set(link_options "LINKER:-exported_symbol,_opwheel_*")
