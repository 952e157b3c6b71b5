# For a cluster that has Python 3.14 and Ray 2.61 but not ml4ray. Each node builds this environment
# once, which takes minutes, so prefer the image. From the repository's root:
#   pip wheel --no-deps --wheel-dir dist . && cp requirements.lock dist
#   ray job submit --runtime-env cluster/runtime-env.yaml -- python -m ml4ray fit ...
working_dir: dist
# Not py_modules, where Ray would install the wheel's newest dependencies ahead of the lock's.
uv:  # pip would refuse AutoGluon, which declares no Python above 3.13
  packages:
    - -r ${RAY_RUNTIME_ENV_CREATE_WORKING_DIR}/requirements.lock
    - ${RAY_RUNTIME_ENV_CREATE_WORKING_DIR}/ml4ray-0.4.0-py3-none-any.whl
  uv_pip_install_options: [--no-cache, --no-deps]
env_vars:
  # Time for a stopped job to write its log and release its run folder.
  RAY_JOB_STOP_WAIT_TIME_S: "15"
config:
  setup_timeout_seconds: 900
