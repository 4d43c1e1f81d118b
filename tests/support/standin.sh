# shellcheck shell=bash
# A bundle made of the stand-ins in tests/standin. Source it after e2e.sh.

STANDIN=$BUILD/tests/standin
export LD_LIBRARY_PATH=$STANDIN STANDIN_GPUS=90
export STANDIN_VERSION=0.2.0 # the last that tests/standin/fabattn.c has all of

seal() {
    (cd b && find . -type f ! -name SHA256SUMS -printf '%P\n' | sort | xargs -d '\n' sha256sum) >sums
    mv sums b/SHA256SUMS
}

# bundle [SED SCRIPT]: makes the bundle b, with that edit to its bundle.json.
bundle() {
    mkdir -p b/bin b/lib b/python/site-packages/flash_attn
    cp "$STANDIN/fabuild" b/bin
    cp "$STANDIN/libfabattn.so" b/lib
    echo 'a file' >'b/read me'
    sed "${1-}" >b/bundle.json <<EOF
{ "format": 1, "later": [{"name": "x", "a": [null, -1.5e3]}, "\"\u00e9"], "name": "b",
  "target": { "sm": ["9.0"], "glibc": "2.17", "cpu": "$(uname -m)", "os": "linux" },
  "min_driver": "525.60.13", "toolchain": { "cuda": "12.4", "gcc": "12" } }
EOF
    seal
}

# flip FILE OFFSET
flip() {
    local byte
    byte=$(od -An -tu1 -j "$2" -N1 "$1")
    printf '%b' "\\0$(printf %o $((byte ^ 32)))" | dd of="$1" bs=1 seek="$2" conv=notrunc status=none
}
