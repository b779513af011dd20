"""A real terminal with an interactive shell in it."""

import shlex

from harness import need, wait_until

PROMPT = "outer>"


class Tmux:
    def __init__(self, world, shell=("bash", "--norc", "--noprofile")):
        need("tmux", shell[0])
        self.world = world
        self.socket = world.root / "tmux"
        self("-f", "/dev/null", "new-session", "-d", "-x", "200", "-y", "50", "env", f"PS1={PROMPT} ", *shell)
        self.wait_for_prompt()

    def __call__(self, *arguments):
        return self.world.run("tmux", "-S", self.socket, *arguments).ok().stdout

    def lines(self):
        return [line.rstrip() for line in self("capture-pane", "-p", "-J").splitlines() if line.strip()]

    def press(self, *keys):
        self("send-keys", *keys)

    def type(self, text):
        self.press("-l", "--", text)

    def enter(self, line):
        self.type(line + "\r")

    def wait(self, condition, what):
        try:
            wait_until(condition, what)
        except AssertionError as error:
            raise AssertionError("\n".join([str(error), *self.lines()])) from None

    def wait_for(self, ending):
        """Waits for a line with that ending. Tests compute such words, so that no echo matches."""
        self.wait(lambda: any(line.endswith(ending) for line in self.lines()), ending)

    def wait_for_prompt(self, prompt=PROMPT):
        self.wait(lambda: self.lines()[-1:] == [prompt], prompt)

    def device(self):
        return self("display-message", "-p", "#{pane_tty}").strip()

    def modes(self):
        return self.world.run("stty", "-F", self.device(), "-a").ok().stdout

    def close(self):
        self.world.run("tmux", "-S", self.socket, "kill-server")


def command_line(argv):
    return shlex.join(map(str, argv))
