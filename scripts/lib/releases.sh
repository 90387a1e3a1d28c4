# shellcheck shell=bash
# Earlier releases, taken from git's history. Source it after common.sh.

# unpack_release COMMIT FOLDER PROGRAM FILE...: the release's sources, with one program added to its build.
# PROGRAM holds the arguments of consoomer_add_program(). The files are today's, and are copied to the folder's top.
unpack_release() {
    git cat-file -e "$1^{commit}" 2>/dev/null || fail "this clone lacks the released commit $1; run: git fetch --unshallow"
    if [[ ! -d $2 ]]; then
        mkdir -p "$2.partial"
        git archive "$1" | tar -x -C "$2.partial"
        echo "consoomer_add_program($3)" >>"$2.partial/CMakeLists.txt"
        mv "$2.partial" "$2"
    fi
    cp --preserve=timestamps "${@:4}" "$2"
}
