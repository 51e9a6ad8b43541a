# shellcheck shell=bash disable=SC2034
# What differs in a container. These take the place of the functions of the same names in the other files.

greet() {
    tell folder "$PWD"
}

# Kubernetes has the news of a node, and a pod's metadata server has none.
read_notice() {
    notice=unknown
}

tell_startup() {
    :
}
