# git's LFS filter in a sandbox. Arguments: clean or smudge, the folder of LFS objects, a file name.
# It converts only content that LFS already has, and passes on anything else unchanged.
# So it needs no git-lfs, and writes nothing to the repository.
set -eu
objects=$2
input=/tmp/.lfs-filter-$$
trap 'rm -f "$input"' EXIT
cat >"$input"
size=$(($(wc -c <"$input")))

object_file() {
    rest=${1#??}
    printf '%s/%.2s/%.2s/%s' "$objects" "$1" "$rest" "$1"
}

if [ "$1" = clean ]; then
    id=$(sha256sum <"$input")
    id=${id%% *}
    pointer=$(printf 'version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize %s' "$id" "$size")
    if [ -f "$(object_file "$id")" ] ||
        [ "$(git cat-file blob ":0:$3" 2>/dev/null | head -c 1024 | tr -d '\000')" = "$pointer" ]; then
        echo "$pointer"
        exit
    fi
elif [ "$size" -lt 1024 ] && grep -q '^version https://git-lfs' "$input"; then
    id=$(grep -aEx -m 1 'oid sha256:[0-9a-f]{64}' "$input" || :)
    id=${id#*:}
    if [ -f "$(object_file "$id")" ]; then
        cat "$(object_file "$id")"
        exit
    fi
fi
cat "$input"
