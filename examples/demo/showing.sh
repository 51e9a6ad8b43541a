# shellcheck shell=sh
# How the demo prints its comments and commands, within 80 columns.

say() {
    printf '\n'
    printf '%s\n' "$*" | fold -s -w 78 | sed 's/^/# /; s/ *$//'
}

# A long command is broken before an option, as one would type it.
print_command() {
    printf '%s\n' "$*" | awk '{
        gsub(/ -/, "\n-"); gsub(/ > /, "\n> ")
        count = split($0, parts, "\n")
        line = "\n$ " parts[1]
        for (i = 2; i <= count; i++) {
            if (length(line " " parts[i]) > 78) { print line " \\"; line = "   " }
            line = line " " parts[i]
        }
        print line
    }'
}

show() {
    print_command "$@"
    "$@"
}
