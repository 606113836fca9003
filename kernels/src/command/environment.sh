#!/bin/sh
# Builds an environment, or runs a program in it. The caller holds a lock on FOLDER during a build.
#
#   environment.sh build KIND FOLDER SPEC [PYTHON]   prints the versions; the installer's words go to standard error
#   environment.sh run KIND FOLDER SPEC PROGRAM...
#
# SPEC is a file under FOLDER/spec, or an image. For a container, HETMR_BINDS has the folders that it
# gets, a line each, and HETMR_VARIABLES the names of its variables.
set -eu
action=$1 kind=$2 folder=$3 spec=$4
shift 4

fail() {
  echo "$1" >&2
  exit 1
}

first_of() {
  for name; do command -v "$name" && return; done
  return 1
}

find_uv() {
  tools=${folder%/*}/uv
  PATH=$PATH:${HOME:-}/.local/bin:${HOME:-}/.cargo/bin:$tools/bin
  command -v uv && return
  echo "installing uv" >&2
  # Builds of other environments may be doing the same, so it is moved into place whole.
  python3 -m pip install --quiet --target "$folder/uv" uv >&2 ||
    fail "uv is not on PATH, and pip could not install it; install uv on this machine"
  mv -T "$folder/uv" "$tools" 2>/dev/null || true
  command -v uv
}

build_pip() {
  uv=$(find_uv)
  "$uv" venv --no-project ${1:+--python "$1"} "$folder/env" >&2
  "$uv" pip install --python "$folder/env/bin/python" --requirements "./$spec" >&2
  "$folder/env/bin/python" --version
  "$uv" pip freeze --quiet --python "$folder/env/bin/python"
}

build_conda() {
  conda=$(first_of micromamba mamba conda "${MAMBA_EXE:-}" "${CONDA_EXE:-}") ||
    fail "none of micromamba, mamba and conda is on PATH; install one, or load it in the node's setup"
  CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true "$conda" env create --prefix "$folder/env" --file "./$spec" >&2
  for package in "$folder"/env/conda-meta/*.json; do basename "$package" .json; done
}

build_container() {
  # shellcheck disable=SC2086
  runtime=$(first_of ${HETMR_CONTAINER:-apptainer singularity podman docker}) ||
    fail "none of ${HETMR_CONTAINER:-apptainer, podman and docker} is on PATH"
  case $runtime in
    */podman | */docker)
      name=${spec#docker://}
      "$runtime" image inspect "$name" >/dev/null 2>&1 || "$runtime" pull "$name" >&2
      # The id, so that a tag which moves during the run changes nothing.
      image=$("$runtime" image inspect --format '{{.Id}}' "$name")
      echo "$spec sha256:${image#sha256:}"
      ;;
    *)
      case $spec in
        /*) image=$spec source= ;;
        *://* | *-archive:*) image=$folder/image.sif source=$spec ;;
        *) image=$folder/image.sif source=docker://$spec ;;
      esac
      if [ ! -e "$image" ] && [ -n "$source" ]; then
        "$runtime" pull --force "$folder/part.sif" "$source" >&2
        mv "$folder/part.sif" "$image"
      fi
      [ -f "$image" ] || fail "$image is not a file on this machine"
      digest=$folder/$(stat -Lc %s-%Y "$image").sha256
      [ -s "$digest" ] || sha256sum <"$image" | cut -c1-64 >"$digest"
      echo "$spec sha256:$(cat "$digest")"
      ;;
  esac
  printf '%s\n' "$runtime" "$image" >"$HETMR_CHOICE"
}

run_container() {
  { read -r runtime && read -r image; } <"$HETMR_CHOICE"
  gpus=${CUDA_VISIBLE_DEVICES:-}
  case $runtime in
    */podman | */docker)
      bind=--volume
      if [ -n "${HETMR_RESULT_FD:-}" ]; then
        # Docker passes on no descriptor but the standard three.
        answers=$HETMR_OUT.answers
        rm -f "$answers" && mkfifo "$answers"
        cat "$answers" >&3 &
        # shellcheck disable=SC2016
        set -- sh -c 'exec "$@" 3>"$0"' "$answers" "$@"
      fi
      program=$1
      shift
      set -- --rm --interactive --ipc=host --network=host --workdir "$PWD" \
        --entrypoint "$program" "$image" "$@"
      # The first process of a container ignores a SIGTERM that it has no handler for.
      if [ "${runtime##*/}" = docker ] || [ -x /usr/libexec/podman/catatonit ]; then set -- --init "$@"; fi
      for name in $HETMR_VARIABLES; do set -- --env "$name" "$@"; done
      case $runtime in
        */docker) set -- --user "$(id -u):$(id -g)" ${gpus:+--gpus "\"device=$gpus\""} "$@" ;;
        *) for gpu in $(echo "$gpus" | tr , ' '); do set -- --device "nvidia.com/gpu=$gpu" "$@"; done ;;
      esac
      verb=run
      ;;
    *)
      bind=--bind verb=exec
      set -- ${gpus:+--nv} --no-home --pwd "$PWD" "$image" "$@"
      ;;
  esac
  IFS='
'
  set -f
  for path in $HETMR_BINDS; do set -- "$bind" "$path:$path" "$@"; done
  exec "$runtime" "$verb" "$@"
}

case $action-$kind in
  build-container) build_container ;;
  build-*)
    # The list of versions comes last, so a build that was cut off is made again.
    if [ ! -e "$folder/versions" ] || [ ! -d "$folder/env/bin" ] || { [ "$kind" = pip ] && [ ! -e "$folder/env/bin/python" ]; }; then
      rm -rf "$folder/env" "$folder/versions"
      cd "$folder/spec/${spec%/*}"
      spec=${spec##*/}
      "build_$kind" "$@" >"$folder/versions.part"
      mv "$folder/versions.part" "$folder/versions"
    fi
    cat "$folder/versions"
    ;;
  run-container) run_container "$@" ;;
  run-pip)
    unset PYTHONHOME
    export VIRTUAL_ENV="$folder/env" PATH="$folder/env/bin:$PATH"
    exec "$@"
    ;;
  run-conda)
    unset PYTHONHOME
    export CONDA_PREFIX="$folder/env" PATH="$folder/env/bin:$PATH"
    # Packages write their activation scripts for bash.
    # shellcheck disable=SC2016
    exec bash -c 'for script in "$CONDA_PREFIX"/etc/conda/activate.d/*.sh; do
      [ ! -e "$script" ] || . "$script" >&2; done; exec "$@"' bash "$@"
    ;;
esac
