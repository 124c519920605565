format: jb-book
root: book/index
parts:
  - caption: Findings
    chapters:
      - file: book/ledger
      - file: book/gallery
  - caption: Manual
    chapters:
      - file: book/reference
