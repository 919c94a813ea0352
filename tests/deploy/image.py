"""The Dockerfile's own instructions, carried out in a folder that stands for the image's root."""

import json
import os
import re
import shutil
from contextlib import contextmanager

from tests.deploy.programs import DEPLOY, INSTALLED, ROOT, program, run
from tests.support.processes import free_addresses, listening

IS_ROOT = os.geteuid() == 0


class Image:
    def __init__(self, root):
        self.root = root
        self.environment = {"PATH": f"{root}/usr/local/bin:/usr/bin:/bin", "HOME": f"{root}/none"}
        self.settings = {}
        text = re.sub(r"(?m)^#.*", "", (DEPLOY / "Dockerfile").read_text()).replace("\\\n", "")
        for instruction, argument in re.findall(r"(\w+) (.*)", text):
            self._carry_out(instruction, self.inside(argument))
        self.user = int(self.settings["USER"].partition(":")[0])
        self.entrypoint = json.loads(self.settings["ENTRYPOINT"])
        self.serve = self.entrypoint + json.loads(self.settings["CMD"])
        run("chmod", "-R", "a+rX,a-w", root / "opt", root / "usr")

    def inside(self, text):
        return re.sub(r"(?<![\w/])/(opt|etc|var|run|usr/src)/", rf"{self.root}/\1/", text)

    def put(self, path, text):
        file = self.root / path.lstrip("/")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(self.inside(text))

    def folder(self, path):
        """An empty one, which the image's user can write to."""
        folder = self.root / path.lstrip("/")
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        if IS_ROOT:
            os.chown(folder, self.user, self.user)
        return folder

    def command(self, words, environment=None):
        """As the image's user, or if the tests are not run by root, as theirs."""
        variables = self.environment | (environment or {})
        user = ["setpriv", f"--reuid={self.user}", f"--regid={self.user}", "--clear-groups"]
        place = ["env", "-i", "-C", self.settings["WORKDIR"]]
        rest = [*(f"{name}={value}" for name, value in variables.items()), *words]
        return [*(user if IS_ROOT else []), *place, *(self.inside(str(word)) for word in rest)]

    @contextmanager
    def serving(self, environment, words=None):
        """Yields the gRPC and HTTP addresses, which are free ones on loopback."""
        grpc, http = free_addresses(2)
        environment = environment | {"DRIFTGATE_GRPC": grpc, "DRIFTGATE_HTTP": http}
        with listening(self.command(words or self.serve, environment), [grpc, http]):
            yield grpc, http

    def _carry_out(self, instruction, argument):
        if instruction == "FROM":
            version = re.fullmatch(r"python:([\d.]+)-slim", argument)[1]
            program(f"python{version}", INSTALLED / "python" / "bin")
            shutil.copytree(INSTALLED / "python", self.root / "usr" / "local", symlinks=True)
        elif instruction == "ENV":
            name, _, value = argument.partition("=")
            self.environment[name] = value.replace("$PATH", self.environment["PATH"])
        elif instruction == "COPY":
            context = re.findall(r"(?m)^!(.*)", (ROOT / ".dockerignore").read_text())
            shutil.copytree(
                ROOT,
                argument.removeprefix(". "),
                ignore=lambda at, names: (
                    {*names} - {*context} if at == str(ROOT) else ["__pycache__"]
                ),
            )
        elif instruction == "RUN":
            offline = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(INSTALLED / "wheels")}
            script = argument if IS_ROOT else argument.replace("chown", "true")
            run("sh", "-c", script, env=self.environment | offline, cwd=self.root)
        else:
            assert instruction in ("EXPOSE", "USER", "WORKDIR", "ENTRYPOINT", "CMD")
            self.settings[instruction] = argument
