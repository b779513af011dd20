#include "cli/commands.h"
#include "cli/supervise.h"

int session_supervise(struct session *session, struct buffer *proposal, struct error *error)
{
    struct run_request request = {0};

    if (session_prepare_run(session, &request, error) < 0) {
        if (session->report_path != NULL)
            run_report_refusal(session->report_path, &session->places, session->operands, error);
        return -1;
    }
    request.proposal = proposal;
    session->platform = NULL;
    return run_supervised(&request, error);
}

static int run(struct session *session, char **arguments, struct error *error)
{
    session->options.will_start = true;

    const int parsed = session_parse(session, arguments, NULL, error);

    if (parsed != 0)
        return parsed == SESSION_HELP_SHOWN ? 0 : -1;
    return session_supervise(session, NULL, error);
}

const struct command run_command = {
    .name = "run",
    .operands = "[--] COMMAND...",
    .summary = "supervise a command in a cage",
    .takes_cage_flags = true,
    .takes_command = true,
    .run = run,
};
