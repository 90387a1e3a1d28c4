# Completion for consoomer in fish. The program itself says what may come next.

function __consoomer_complete
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    set -l program (string replace -r '^~/' $HOME/ -- $words[1])
    set -e words[1]
    set -l lines ($program __complete $words "$current" 2>/dev/null)
    if test "$lines[1]" = :files
        set -l flag (string match -r -- '^--[^=]*=' "$current")
        set -l paths (__fish_complete_path (string replace -r -- '^--[^=]*=' '' "$current"))
        string join \n -- "$flag"$paths
    else
        string join \n -- $lines
    end
end

complete -c consoomer -f -a '(__consoomer_complete)'
