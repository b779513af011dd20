#include "cli/commands.h"

static int run(struct session *session, char **arguments, struct error *error)
{
    struct run_request request = {0};
    const int parsed = session_parse(session, arguments, NULL, error);

    if (parsed == SESSION_HELP_SHOWN)
        return 0;
    session->options.will_start = true;
    if (parsed < 0 || session_prepare_run(session, &request, error) < 0) {
        if (session->report_path != NULL)
            run_report_refusal(session->report_path, session->places.workspace, session->operands,
                               error);
        return -1;
    }
    session->platform = NULL;
    return run_supervised(&request, error);
}

const struct command run_command = {
    .name = "run",
    .operands = "[--] COMMAND...",
    .summary = "supervise a command in a cage",
    .takes_cage_flags = true,
    .takes_command = true,
    .run = run,
};
