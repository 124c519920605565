# Jupyter Book's settings. Build with `mtlbook build`, which executes the notebooks first.
title: Multitask learning, executed
author: the mtlbook developers
copyright: "2026"

execute:
  execute_notebooks: "off"  # papermill has run them already

parse:
  myst_enable_extensions: [amsmath, attrs_inline, colon_fence, deflist, dollarmath]

html:
  home_page_in_navbar: true
  use_multitoc_numbering: false

latex:
  use_jupyterbook_latex: false

sphinx:
  recursive_update: true
  config:
    # Jupyter Book's own list, less Thebe and intersphinx, with MathJax served locally and a search
    # that knows section numbers. sphinx_comments does nothing, but Jupyter Book configures it.
    extensions:
      - jupyter_book
      - mtlbook.publish._search
      - myst_nb
      - sphinx-mathjax-offline
      - sphinx_book_theme
      - sphinx_comments
      - sphinx_copybutton
      - sphinx_design
      - sphinx_external_toc
      - sphinx_togglebutton
    html_copy_source: false
    html_css_files: [book.css]
    html_domain_indices: false
    html_js_files: [book.js]
    html_static_path: [book/_static]
    html_show_copyright: false
    html_theme_options:
      collapse_navbar: true  # or each page's menu is made from every page's headings
      use_download_button: false  # each chapter has its own link
      use_fullscreen_button: false
    html_use_index: false
    myst_heading_anchors: 3
    nb_code_prompt_hide: Hide the code
    nb_code_prompt_show: Show the code
    nb_merge_streams: true
    numfig: false  # "Figure 3" always means a paper's figure
    smartquotes_action: q  # dashes stay as typed
    suppress_warnings: [etoc.tableofcontents]  # an empty gallery is no fault
