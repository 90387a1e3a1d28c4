# shellcheck shell=bash
# For a script made of steps, each of which is a function named step_NAME. Source it after common.sh.

# check_step_names "KNOWN STEP..." STEP...: fails unless each STEP is known.
check_step_names() {
    local known=$1 step
    for step in "${@:2}"; do
        [[ " $known " == *" $step "* ]] || fail "there is no step '$step'. The steps are: $known"
    done
}

# run_steps STEP...: stops at the first that fails. Each has a subshell, and so its own variables and EXIT trap.
run_steps() {
    local step began
    for step; do
        say "Step $step"
        began=$SECONDS
        ("step_$step")
        say "Step $step passed in $((SECONDS - began)) s"
    done
}
