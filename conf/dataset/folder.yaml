# Your own images: in class folders, labelled by a table or lists, or in Parquet files. Proxies need no labels.
name: folder
root: null  # required: a folder, .tar.gz, .tar or .zip; a relative path is also tried under VITLAB_DATA
val_fraction: 0.1  # share of each training class held out where there is no validation split
skip_unreadable: false  # true: skip and count truncated, empty or missing files instead of stopping
classes: null  # their order: a list, a file with one name a line, or numeric; null: the layout's own
bit_depth: null  # the bits in use in 16-bit files; null: the model's, else as the training images show
# A run asks for the next three where the layout is ambiguous.
labels: null  # the path of a table, or a list of them; or folders; or, where folders nest, outer or inner
image_column: null
label_column: null
