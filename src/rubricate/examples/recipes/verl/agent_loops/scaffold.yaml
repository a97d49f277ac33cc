- name: scaffold
  _target_: rubricate.trainers.verl.scaffold.ScaffoldLoop
