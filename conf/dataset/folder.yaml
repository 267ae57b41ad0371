# Your own images: train/<class>/ with val/ or test/, class folders alone or, for proxies, loose pictures.
name: folder
root: null  # required: a folder, .tar.gz, .tar or .zip; a relative path is also tried under VITLAB_DATA
val_fraction: 0.1  # share of each training class held out where there is no validation folder
skip_unreadable: false  # true: skip and count truncated or empty files instead of stopping
