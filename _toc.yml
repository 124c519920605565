format: jb-book
root: notebooks/index
parts:
  - caption: Before you start
    chapters:
      - file: book/notation
  - caption: "Part I. Generative multitask learning"
    chapters:
      - file: notebooks/gmtl_problem
      - file: notebooks/gmtl_tau
      - file: notebooks/gmtl_derivation
      - file: notebooks/gmtl_rule
      - file: notebooks/gmtl_shift
      - file: notebooks/gmtl_waterbirds
      - file: notebooks/gmtl_accuracy
      - file: notebooks/gmtl_anomaly
      - file: notebooks/gmtl_budget
      - file: notebooks/gmtl_optimal_alpha
      - file: notebooks/gmtl_sweeps
  - caption: "Part II. Learning to multitask"
    chapters:
      - file: notebooks/l2mt_formulation
      - file: notebooks/l2mt_schatten
      - file: notebooks/l2mt_covariance
      - file: notebooks/l2mt_algorithm
      - file: notebooks/l2mt_learner
      - file: notebooks/l2mt_experiment
      - file: notebooks/l2mt_bound
  - caption: "Part III. Beyond the papers"
    chapters:
      - file: notebooks/beyond_rule
      - file: notebooks/beyond_adaptation
      - file: notebooks/beyond_real_shift
      - file: notebooks/beyond_gain
      - file: notebooks/beyond_uncertainty
      - file: notebooks/beyond_path
  - caption: Your own data
    chapters:
      - file: notebooks/own_pair
      - file: notebooks/own_model
      - file: notebooks/relate_report
  - caption: Findings
    chapters:
      - file: book/ledger
      - file: notebooks/errata_gmtl
      - file: notebooks/errata_l2mt
      - file: book/gallery
      - file: book/bibliography
  - caption: Manual
    chapters:
      - file: book/manual/install
      - file: book/manual/commands
      - file: book/manual/your-files
      - file: book/manual/results
      - file: book/manual/new-examples
      - file: book/manual/changed-batches
      - file: book/manual/advice-tested
      - file: book/manual/models
      - file: book/manual/relate
      - file: book/manual/re-executing
      - file: book/manual/limits
      - file: book/manual/upgrading
  - caption: Reference
    chapters:
      - file: book/manual/study-files
      - file: book/manual/study-folder
      - file: book/manual/analysis-tables
      - file: book/manual/gmtl
      - file: book/manual/multitask-models
      - file: book/manual/l2mt-experiments
      - file: book/manual/data-sets
      - file: book/manual/gpus-and-clusters
      - file: book/manual/performance
      - file: book/manual/contributing
      - file: book/reference
