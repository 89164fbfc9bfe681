# The pipeline, in the order that data flow. `run` in params.yaml says what each stage runs on.
# A dep under ${code} stands for a script and all that it imports: prepare_run fingerprints them.
vars:
  - python: stages/python
  - derived: data/derived
  - code: data/derived/code
  - index: data/derived/index_study
  - made: data/derived/made
  - subjects: data/derived/subjects
  - watched: data/derived/watch_inputs
  - results: data/results

stages:
  prepare_run:
    cmd: >-
      ${python} stages/prepare_run.py --results ${results} --subjects ${subjects} --models ${watched}/models
      --images ${watched}/own_images --index ${index} --out ${made}/studies/.ready --out ${made}/images/.ready
    always_changed: true
    outs:
      - ${code}
      - ${subjects}
      - ${watched}/models
      - ${watched}/own_images
      - ${made}/studies/.ready
      - ${made}/images/.ready

  # Studies and training images. People keep their own data in data/raw too, so `persist` stops DVC from
  # emptying these outputs: each stage replaces only what it wrote itself. Each leaves a receipt under `made`,
  # which is how the stages that watch inputs know to run after it.

  download_example:
    foreach: ${run.examples}
    do:
      cmd:
        - ${python} stages/download_example.py --name ${item} --out data/raw/${item}
        - mkdir -p ${made}/studies/${item} && cp data/raw/${item}/.generated ${made}/studies/${item}
      deps:
        - ${code}/download_example.json
      outs:
        - data/raw/${item}:
            persist: true
        - ${made}/studies/${item}

  render_objects:
    foreach: ${render_objects}
    do:
      cmd:
        - ${python} stages/render_objects.py --name ${key} --out data/raw/${key}
        - mkdir -p ${made}/images/${key} && cp data/raw/${key}/.generated ${made}/images/${key}
      deps:
        - ${code}/render_objects.json
      params:
        - render_objects.${key}
      outs:
        - data/raw/${key}:
            persist: true
        - ${made}/images/${key}

  render_fonts:
    foreach: ${render_fonts}
    do:
      cmd:
        - ${python} stages/render_fonts.py --name ${key} --out data/raw/${key}
        - mkdir -p ${made}/images/${key} && cp data/raw/${key}/.generated ${made}/images/${key}
      deps:
        - ${watched}/render_fonts/${key}.json
        - ${code}/render_fonts.json
      params:
        - render_fonts.${key}
      outs:
        - data/raw/${key}:
            persist: true
        - ${made}/images/${key}

  render_characters:
    foreach: ${render_characters}
    do:
      cmd:
        - ${python} stages/render_characters.py --name ${key} --out data/raw/${key}
        - mkdir -p ${made}/studies/${key} && cp data/raw/${key}/.generated ${made}/studies/${key}
      deps:
        - ${code}/render_characters.json
      params:
        - render_characters.${key}
      outs:
        - data/raw/${key}:
            persist: true
        - ${made}/studies/${key}

  simulate_objects:
    foreach: ${simulate_objects}
    do:
      cmd:
        - >-
          ${python} stages/simulate_objects.py --name ${key} --model ${derived}/models/${item.model}.zarr
          --out data/raw/${key}
        - mkdir -p ${made}/studies/${key} && cp data/raw/${key}/.generated ${made}/studies/${key}
      deps:
        - ${derived}/models/${item.model}.zarr
        - ${code}/simulate_objects.json
      params:
        - simulate_objects.${key}
      outs:
        - data/raw/${key}:
            persist: true
        - ${made}/studies/${key}

  simulate_characters:
    foreach: ${simulate_characters}
    do:
      cmd:
        - ${python} stages/simulate_characters.py --name ${key} --out data/raw/${key}
        - mkdir -p ${made}/studies/${key} && cp data/raw/${key}/.generated ${made}/studies/${key}
      deps:
        - ${code}/simulate_characters.json
      params:
        - simulate_characters.${key}
      outs:
        - data/raw/${key}:
            persist: true
        - ${made}/studies/${key}

  # DVC's own hash of a folder skips linked folders, fails on files that DataLad has not fetched, and reads files
  # that no stage does. So inputs are hashed by stages whose output changes only with them.

  # prepare_run marks this index when a study differs from it. `persist` stops DVC from restoring an old one.
  index_study:
    cmd:
      - rm -rf ${index}
      - ${python} stages/index_study.py --out ${index}
    deps:
      - ${made}/studies
    outs:
      - ${index}:
          persist: true

  watch_fonts:
    foreach: ${render_fonts}
    do:
      cmd: ${python} stages/watch_inputs.py --section render_fonts --name ${key} --out ${watched}/render_fonts/${key}.json
      always_changed: true
      deps:
        - ${code}/watch_inputs.json
      outs:
        - ${watched}/render_fonts/${key}.json

  watch_training_images:
    foreach: ${train_cnn}
    do:
      cmd: ${python} stages/watch_inputs.py --section train_cnn --name ${key} --out ${watched}/train_cnn/${key}.json
      deps:
        - ${made}/images
        - ${watched}/own_images/${key}.json
        - ${code}/watch_inputs.json
      params:
        - train_cnn.${key}.images
      outs:
        - ${watched}/train_cnn/${key}.json

  watch_own_model:
    foreach: ${own_models}
    do:
      cmd: ${python} stages/watch_inputs.py --section own_models --name ${key} --out ${watched}/own_models/${key}.json
      always_changed: true
      deps:
        - ${code}/watch_inputs.json
      outs:
        - ${watched}/own_models/${key}.json

  # Networks

  train_cnn:
    foreach: ${train_cnn}
    do:
      cmd: ${python} stages/train_cnn.py --name ${key} --out ${derived}/models/${key}.zarr
      deps:
        - ${watched}/train_cnn/${key}.json
        - ${code}/train_cnn.json
      params:
        - train_cnn.${key}
      outs:
        - ${derived}/models/${key}.zarr

  load_model:
    foreach: ${models}
    do:
      cmd: ${python} stages/load_model.py --name ${key} --out ${derived}/models/${key}.zarr
      deps:
        - ${watched}/models/${key}.json
        - ${code}/load_model.json
      params:
        - models.${key}
      outs:
        - ${derived}/models/${key}.zarr

  load_own_model:
    foreach: ${own_models}
    do:
      cmd: ${python} stages/load_own_model.py --name ${key} --out ${derived}/models/${key}.zarr
      deps:
        - ${watched}/own_models/${key}.json
        - ${code}/load_own_model.json
      params:
        - own_models.${key}
      outs:
        - ${derived}/models/${key}.zarr

  extract_layers:
    matrix:
      study: ${run.layers}
      model: ${run.rsa_models}
    cmd: >-
      ${python} stages/extract_layers.py --stimuli ${index}/${item.study}/images.json
      --model ${derived}/models/${item.model}.zarr
      --out ${derived}/extract_layers/${item.study}/${item.model}.zarr
    deps:
      - ${index}/${item.study}/images.json
      - ${derived}/models/${item.model}.zarr
      - ${code}/extract_layers.json
    params:
      - extract_layers
    outs:
      - ${derived}/extract_layers/${item.study}/${item.model}.zarr

  extract_controls:
    foreach: ${run.layers}
    do:
      cmd: >-
        ${python} stages/extract_controls.py --stimuli ${index}/${item}/controls.json
        --out ${derived}/extract_layers/${item}/controls
      deps:
        - ${index}/${item}/controls.json
        - ${code}/extract_controls.json
      params:
        - extract_controls
        - extract_layers.background
      outs:
        - ${derived}/extract_layers/${item}/controls

  import_models:
    foreach: ${run.file_models}
    do:
      cmd: >-
        ${python} stages/import_models.py --models ${index}/${item}/file_models.json
        --out ${derived}/extract_layers/${item}/files
      deps:
        - ${index}/${item}/file_models.json
        - ${code}/import_models.json
      outs:
        - ${derived}/extract_layers/${item}/files

  # Where: fMRI

  preprocess_fmri:
    foreach: ${run.bold}
    do:
      cmd: >-
        ${python} stages/preprocess_fmri.py --bold ${index}/${item.study}/${item.subject}/bold.json
        --out ${derived}/preprocess_fmri/${item.study}/${item.subject}.zarr
      deps:
        - ${index}/${item.study}/${item.subject}/bold.json
        - ${code}/preprocess_fmri.json
      params:
        - preprocess_fmri
        - studies.${item.study}.bold
      outs:
        - ${derived}/preprocess_fmri/${item.study}/${item.subject}.zarr

  define_rois:
    foreach: ${run.bold}
    do:
      cmd: >-
        ${python} stages/define_rois.py --bold ${derived}/preprocess_fmri/${item.study}/${item.subject}.zarr
        --masks ${index}/${item.study}/${item.subject}/rois.json
        --out ${derived}/define_rois/${item.study}/${item.subject}.zarr
      deps:
        - ${derived}/preprocess_fmri/${item.study}/${item.subject}.zarr
        - ${index}/${item.study}/${item.subject}/rois.json
        - ${code}/define_rois.json
      params:
        - define_rois
        - studies.${item.study}.rois
      outs:
        - ${derived}/define_rois/${item.study}/${item.subject}.zarr

  estimate_betas:
    foreach: ${run.bold}
    do:
      cmd: >-
        ${python} stages/estimate_betas.py --bold ${derived}/preprocess_fmri/${item.study}/${item.subject}.zarr
        --rois ${derived}/define_rois/${item.study}/${item.subject}.zarr
        --out ${derived}/estimate_betas/${item.study}/${item.subject}.zarr
      deps:
        - ${derived}/preprocess_fmri/${item.study}/${item.subject}.zarr
        - ${derived}/define_rois/${item.study}/${item.subject}.zarr
        - ${code}/estimate_betas.json
      params:
        - estimate_betas
      outs:
        - ${derived}/estimate_betas/${item.study}/${item.subject}.zarr

  summarise_fmri:
    foreach: ${run.fmri}
    do:
      cmd: >-
        ${python} stages/summarise_fmri.py --study ${item} --bold ${derived}/preprocess_fmri/${item}
        --rois ${derived}/define_rois/${item} --betas ${derived}/estimate_betas/${item}
        --out ${results}/${item}/fmri.zarr
      deps:
        - ${derived}/preprocess_fmri/${item}
        - ${derived}/define_rois/${item}
        - ${derived}/estimate_betas/${item}
        - ${subjects}/${item}/bold.json
        - ${code}/summarise_fmri.json
      outs:
        - ${results}/${item}/fmri.zarr

  select_voxels:
    foreach: ${run.fmri}
    do:
      cmd: >-
        ${python} stages/select_voxels.py --betas ${derived}/estimate_betas/${item}
        --stimuli ${index}/${item}/objects.json --roi-table ${index}/${item}/roi_table.json
        --out ${derived}/responses/${item}.zarr
      deps:
        - ${derived}/estimate_betas/${item}
        - ${index}/${item}/roi_table.json
        - ${index}/${item}/objects.json
        - ${subjects}/${item}/bold.json
        - ${code}/select_voxels.json
      params:
        - select_voxels
      outs:
        - ${derived}/responses/${item}.zarr

  import_responses:
    foreach: ${run.given}
    do:
      cmd: >-
        ${python} stages/import_responses.py --given ${index}/${item}/given.json
        --out ${derived}/responses/${item}.zarr
      deps:
        - ${index}/${item}/given.json
        - ${code}/import_responses.json
      outs:
        - ${derived}/responses/${item}.zarr

  fit_rsa:
    foreach: ${run.rsa}
    do:
      cmd: >-
        ${python} stages/fit_rsa.py --responses ${derived}/responses/${item}.zarr
        --layers ${derived}/extract_layers/${item} --stimuli ${index}/${item}/objects.json
        --out ${results}/${item}/rsa.zarr
      deps:
        - ${derived}/responses/${item}.zarr
        - ${derived}/extract_layers/${item}
        - ${index}/${item}/objects.json
        - ${code}/fit_rsa.json
      params:
        - fit_rsa
        - run.rsa_models
        - shuffle_labels
      outs:
        - ${results}/${item}/rsa.zarr

  fit_ceilings:
    foreach: ${run.ceilings}
    do:
      cmd: >-
        ${python} stages/fit_rsa.py --responses ${derived}/responses/${item}.zarr
        --stimuli ${index}/${item}/objects.json --out ${results}/${item}/rsa.zarr
      deps:
        - ${derived}/responses/${item}.zarr
        - ${index}/${item}/objects.json
        - ${code}/fit_rsa.json
      params:
        - fit_rsa
        - run.rsa_models
        - shuffle_labels
      outs:
        - ${results}/${item}/rsa.zarr

  fit_encoding:
    foreach: ${run.encoding}
    do:
      cmd: >-
        ${python} stages/fit_encoding.py --responses ${derived}/responses/${item}.zarr
        --layers ${derived}/extract_layers/${item} --stimuli ${index}/${item}/objects.json
        --out ${results}/${item}/encoding.zarr
      deps:
        - ${derived}/responses/${item}.zarr
        - ${derived}/extract_layers/${item}
        - ${index}/${item}/objects.json
        - ${code}/fit_encoding.json
      params:
        - fit_encoding
        - run.rsa_models
        - shuffle_labels
      outs:
        - ${results}/${item}/encoding.zarr

  run_searchlight:
    foreach: ${run.searchlight}
    do:
      cmd: >-
        ${python} stages/run_searchlight.py --responses ${derived}/responses/${item}.zarr
        --layers ${derived}/extract_layers/${item} --stimuli ${index}/${item}/objects.json
        --betas ${derived}/estimate_betas/${item} --out ${results}/${item}/searchlight.zarr
      # A study with given responses has no betas. For the others, the responses hold the betas' hash.
      deps:
        - ${derived}/responses/${item}.zarr
        - ${derived}/extract_layers/${item}
        - ${index}/${item}/objects.json
        - ${code}/run_searchlight.json
      params:
        - run_searchlight
        - fit_rsa.centre
        - run.rsa_models
        - shuffle_labels
      outs:
        - ${results}/${item}/searchlight.zarr

  track_checkpoints:
    foreach: ${run.checkpoints}
    do:
      cmd: >-
        ${python} stages/track_checkpoints.py --responses ${derived}/responses/${item.study}.zarr
        --model ${derived}/models/${item.model}.zarr --stimuli ${index}/${item.study}/objects.json
        --out ${results}/${item.study}/checkpoints/${item.model}.zarr
      deps:
        - ${derived}/responses/${item.study}.zarr
        - ${derived}/models/${item.model}.zarr
        - ${index}/${item.study}/objects.json
        - ${index}/${item.study}/images.json
        - ${code}/track_checkpoints.json
      params:
        - track_checkpoints
        - fit_rsa.centre
        - extract_layers.background
        - shuffle_labels
      outs:
        - ${results}/${item.study}/checkpoints/${item.model}.zarr

  decode_categories:
    foreach: ${run.categories}
    do:
      cmd: >-
        ${python} stages/decode_categories.py --responses ${derived}/responses/${item}.zarr
        --stimuli ${index}/${item}/objects.json --out ${results}/${item}/categories.zarr
      deps:
        - ${derived}/responses/${item}.zarr
        - ${index}/${item}/objects.json
        - ${code}/decode_categories.json
      params:
        - decode_categories
        - shuffle_labels
      outs:
        - ${results}/${item}/categories.zarr

  decode_layer_categories:
    foreach: ${run.layer_categories}
    do:
      cmd: >-
        ${python} stages/decode_layer_categories.py --layers ${derived}/extract_layers/${item}
        --stimuli ${index}/${item}/objects.json --out ${results}/${item}/layer_categories.zarr
      deps:
        - ${derived}/extract_layers/${item}
        - ${index}/${item}/objects.json
        - ${code}/decode_layer_categories.json
      params:
        - decode_categories
        - run.rsa_models
        - shuffle_labels
      outs:
        - ${results}/${item}/layer_categories.zarr

  # When: MEG, EEG and behaviour

  preprocess_meg:
    foreach: ${run.meg}
    do:
      cmd: >-
        ${python} stages/preprocess_meg.py --recording ${index}/${item.study}/${item.subject}/meg.json
        --out ${derived}/preprocess_meg/${item.study}/${item.subject}.zarr
      deps:
        - ${index}/${item.study}/${item.subject}/meg.json
        - ${code}/preprocess_meg.json
      params:
        - preprocess_meg
        - studies.${item.study}.meg
      outs:
        - ${derived}/preprocess_meg/${item.study}/${item.subject}.zarr

  decode_meg:
    foreach: ${run.meg}
    do:
      cmd: >-
        ${python} stages/decode_meg.py --epochs ${derived}/preprocess_meg/${item.study}/${item.subject}.zarr
        --planned ${subjects}/${item.study}/decoding.json
        --out ${derived}/decode_meg/${item.study}/${item.subject}.zarr
      deps:
        - ${subjects}/${item.study}/decoding.json
        - ${derived}/preprocess_meg/${item.study}/${item.subject}.zarr
        - ${index}/${item.study}/features.json
        - ${code}/decode_meg.json
      params:
        - decode_meg
        - studies.${item.study}.decode
        - shuffle_labels
      outs:
        - ${derived}/decode_meg/${item.study}/${item.subject}.zarr

  summarise_decoding:
    foreach: ${run.decoding}
    do:
      cmd: >-
        ${python} stages/summarise_decoding.py --study ${item} --scores ${derived}/decode_meg/${item}
        --epochs ${derived}/preprocess_meg/${item} --out ${results}/${item}/decoding.zarr
      deps:
        - ${derived}/decode_meg/${item}
        - ${derived}/preprocess_meg/${item}
        - ${subjects}/${item}/meg.json
        - ${code}/summarise_decoding.json
      params:
        - summarise_decoding
      outs:
        - ${results}/${item}/decoding.zarr

  localize_sources:
    foreach: ${run.sources}
    do:
      cmd: >-
        ${python} stages/localize_sources.py --anatomy ${index}/${item}/anatomy.json
        --epochs ${derived}/preprocess_meg/${item} --decoding ${results}/${item}/decoding.zarr
        --out ${results}/${item}/sources.zarr
      deps:
        - ${index}/${item}/anatomy.json
        - ${derived}/preprocess_meg/${item}
        - ${results}/${item}/decoding.zarr
        - ${subjects}/${item}/meg.json
        - ${index}/${item}/features.json
        - ${code}/localize_sources.json
      params:
        - localize_sources
        - shuffle_labels
      outs:
        - ${results}/${item}/sources.zarr

  fit_behaviour:
    foreach: ${run.behaviour}
    do:
      cmd: >-
        ${python} stages/fit_behaviour.py --behaviour ${index}/${item}/behaviour.json
        --out ${results}/${item}/behaviour.zarr
      deps:
        - ${index}/${item}/behaviour.json
        - ${code}/fit_behaviour.json
      params:
        - shuffle_labels
      outs:
        - ${results}/${item}/behaviour.zarr

  # When: networks seen through virtual sensors

  extract_trials:
    matrix:
      study: ${run.sensors}
      model: ${run.sensor_models}
    cmd: >-
      ${python} stages/extract_layers.py --stimuli ${index}/${item.study}/images.json
      --model ${derived}/models/${item.model}.zarr
      --out ${derived}/extract_trials/${item.study}/${item.model}.zarr
    deps:
      - ${index}/${item.study}/images.json
      - ${derived}/models/${item.model}.zarr
      - ${code}/extract_layers.json
    params:
      - extract_layers
    outs:
      - ${derived}/extract_trials/${item.study}/${item.model}.zarr

  project_sensors:
    matrix:
      study: ${run.sensors}
      model: ${run.sensor_models}
    cmd: >-
      ${python} stages/project_sensors.py --layers ${derived}/extract_trials/${item.study}/${item.model}.zarr
      --stimuli ${index}/${item.study}/stimuli.json --out ${results}/${item.study}/sensors/${item.model}.zarr
    deps:
      - ${derived}/extract_trials/${item.study}/${item.model}.zarr
      - ${index}/${item.study}/stimuli.json
      - ${code}/project_sensors.json
    params:
      - project_sensors
      - shuffle_labels
    outs:
      - ${results}/${item.study}/sensors/${item.model}.zarr

  project_file_sensors:
    foreach: ${run.file_sensors}
    do:
      cmd: >-
        ${python} stages/project_sensors.py --layers ${derived}/extract_layers/${item.study}/files/${item.model}.zarr
        --stimuli ${index}/${item.study}/stimuli.json --out ${results}/${item.study}/sensors/${item.model}.zarr
      deps:
        - ${derived}/extract_layers/${item.study}/files/${item.model}.zarr
        - ${index}/${item.study}/stimuli.json
        - ${code}/project_sensors.json
      params:
        - project_sensors
        - shuffle_labels
      outs:
        - ${results}/${item.study}/sensors/${item.model}.zarr

  run_toy_models:
    foreach: ${run.toy_models}
    do:
      cmd: >-
        ${python} stages/run_toy_models.py --stimuli ${index}/${item}/stimuli.json
        --out ${results}/${item}/toy_models.zarr
      deps:
        - ${index}/${item}/stimuli.json
        - ${code}/run_toy_models.json
      params:
        - run_toy_models
        - shuffle_labels
      outs:
        - ${results}/${item}/toy_models.zarr

  score_order:
    foreach: ${run.order}
    do:
      cmd: >-
        ${python} stages/score_order.py --decoding ${results}/${key}/decoding.zarr
        --sensors ${results}/${item}/sensors --out ${results}/${key}/order.zarr
      deps:
        - ${results}/${key}/decoding.zarr
        - ${results}/${item}/sensors
        - ${code}/score_order.json
      params:
        - run.sensors
        - run.sensor_models
        - run.file_sensors
      outs:
        - ${results}/${key}/order.zarr

  # When: layers against MEG or EEG.

  import_time_rdms:
    foreach: ${run.time_rdms}
    do:
      cmd: >-
        ${python} stages/import_time_rdms.py --rdms ${index}/${item}/time_rdms.json
        --out ${derived}/preprocess_meg/${item}/time_rdms.zarr
      deps:
        - ${index}/${item}/time_rdms.json
        - ${code}/import_time_rdms.json
      outs:
        - ${derived}/preprocess_meg/${item}/time_rdms.zarr

  fit_time_rsa:
    foreach: ${run.time_rsa}
    do:
      cmd: >-
        ${python} stages/fuse_modalities.py
        --epochs ${derived}/preprocess_meg/${item} --layers ${derived}/extract_layers/${item}
        --stimuli ${index}/${item}/objects.json --out ${results}/${item}/fusion.zarr
      deps:
        - ${derived}/preprocess_meg/${item}
        - ${derived}/extract_layers/${item}
        - ${index}/${item}/objects.json
        - ${subjects}/${item}/meg.json
        - ${code}/fuse_modalities.json
      params:
        - fuse_modalities
        - fit_rsa.centre
        - fit_rsa.distance
        - fit_rsa.noise_normalisation
        - fit_rsa.pool_subjects
        - fit_rsa.all_pairs_up_to
        - fit_rsa.permutations
        - fit_rsa.all_draws_up_to
        - fit_rsa.seed
        - run.rsa_models
        - shuffle_labels
      outs:
        - ${results}/${item}/fusion.zarr

  encode_sensors:
    foreach: ${run.sensor_encoding}
    do:
      cmd: >-
        ${python} stages/encode_sensors.py --epochs ${derived}/preprocess_meg/${item}
        --layers ${derived}/extract_layers/${item} --stimuli ${index}/${item}/objects.json
        --out ${results}/${item}/sensor_encoding.zarr
      deps:
        - ${derived}/preprocess_meg/${item}
        - ${derived}/extract_layers/${item}
        - ${index}/${item}/objects.json
        - ${subjects}/${item}/meg.json
        - ${code}/encode_sensors.json
      params:
        - encode_sensors
        - run.rsa_models
        - shuffle_labels
      outs:
        - ${results}/${item}/sensor_encoding.zarr

  # Where and when

  fuse_modalities:
    foreach: ${run.fusion}
    do:
      cmd: >-
        ${python} stages/fuse_modalities.py --responses ${derived}/responses/${item}.zarr
        --epochs ${derived}/preprocess_meg/${item} --layers ${derived}/extract_layers/${item}
        --stimuli ${index}/${item}/objects.json --out ${results}/${item}/fusion.zarr
      deps:
        - ${derived}/responses/${item}.zarr
        - ${derived}/preprocess_meg/${item}
        - ${derived}/extract_layers/${item}
        - ${index}/${item}/objects.json
        - ${subjects}/${item}/meg.json
        - ${code}/fuse_modalities.json
      params:
        - fuse_modalities
        - fit_rsa.centre
        - fit_rsa.distance
        - fit_rsa.noise_normalisation
        - fit_rsa.pool_subjects
        - fit_rsa.all_pairs_up_to
        - fit_rsa.permutations
        - fit_rsa.all_draws_up_to
        - fit_rsa.seed
        - run.rsa_models
        - shuffle_labels
      outs:
        - ${results}/${item}/fusion.zarr

  # Results. These three always run together, and as stages of their own they would cost DVC longer than they take.

  report:
    cmd:
      - ${python} stages/score_models.py --results ${results} --out data/scorecard.zarr
      - >-
        ${python} stages/collect_metrics.py --results ${results} --scorecard data/scorecard.zarr
        --out metrics --intervals intervals.json --headline headlines.json
      - >-
        ${python} stages/report.py --results ${results} --scorecard data/scorecard.zarr --index ${index}
        --out data/report
    deps:
      - ${index}
      - ${results}
      - shared/brainlayers/version.py
      - shared/brainlayers/report/page/page.html
      - ${code}/score_models.json
      - ${code}/collect_metrics.json
      - ${code}/report.json
    params:
      - score_models
      - models
      - train_cnn
      - run
      - shuffle_labels
    outs:
      - data/scorecard.zarr
      - data/report
      - metrics:
          cache: false
      # `persist` spares DVC a search of its run cache, which walks the results again.
      - intervals.json:
          cache: false
          persist: true
    metrics:
      - headlines.json:
          cache: false
