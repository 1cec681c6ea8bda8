"""The Helm chart: rendering it, and running its containers' command lines without a container runtime."""

import json
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from lab import ROOT, LabError, objects, programs
from lab.cluster import Cluster
from lab.mounts import folder_of, in_cluster, with_mounts
from lab.process import Process

CHART = ROOT / "deploy" / "chart"
NAMESPACE = "kubevitals"


def helm(*arguments: object, values: Mapping[str, object] | None = None) -> str:
    command = [programs.find("helm"), *map(str, arguments), f"--namespace={NAMESPACE}", "--values=-"]
    result = subprocess.run(
        command, input=json.dumps(values or {}), capture_output=True, text=True, check=False
    )
    if result.returncode:
        raise LabError(result.stdout + result.stderr)
    return result.stdout


def render(values: Mapping[str, object], kubernetes: str = "1.34.0", *flags: str) -> str:
    return helm("template", "kubevitals", CHART, f"--kube-version={kubernetes}", *flags, values=values)


class Workload:
    """One pod of an installed Deployment or DaemonSet, with a token bound to it as the kubelet's would be."""

    def __init__(self, cluster: Cluster, kind: str, name: str, node: str) -> None:
        self._cluster, self._host = cluster, cluster.host(node)
        template = cluster.api.get(f"/apis/apps/v1/namespaces/{NAMESPACE}/{kind}/{name}")["spec"]["template"]
        self.spec = template["spec"]
        (self.container,) = self.spec["containers"]
        metadata = {**template["metadata"], "name": f"{name}-{node}"}
        pod = cluster.api.create(
            objects.pods_path(NAMESPACE), {"metadata": metadata, "spec": {**self.spec, "nodeName": node}}
        )
        bound = {"apiVersion": "v1", "kind": "Pod", "name": metadata["name"], "uid": pod["metadata"]["uid"]}
        account = f"/api/v1/namespaces/{NAMESPACE}/serviceaccounts/{self.spec['serviceAccountName']}"
        self.token: str = cluster.api.create(f"{account}/token", {"spec": {"boundObjectRef": bound}})[
            "status"
        ]["token"]
        self.address = f"{self._host.ip}:{self.container['ports'][0]['containerPort']}"

    def start(self, host_paths: Mapping[str, Path] | None = None) -> Process:
        """`host_paths` says what stands for each hostPath volume."""
        cluster = self._cluster
        mounts, env = in_cluster(cluster, self.token, NAMESPACE)
        volumes = {each["name"]: each for each in self.spec["volumes"]}
        for mount in self.container["volumeMounts"]:
            volume = volumes[mount["name"]]
            if "configMap" in volume:
                files = cluster.api.get(
                    f"/api/v1/namespaces/{NAMESPACE}/configmaps/{volume['configMap']['name']}"
                )["data"]
                mounts[mount["mountPath"]] = folder_of(cluster, files)
            else:
                mounts[mount["mountPath"]] = (host_paths or {})[volume["hostPath"]["path"]]
        env |= {each["name"]: each.get("value", self._host.name) for each in self.container.get("env", ())}
        arguments = [
            each.replace("$(NODE_NAME)", env.get("NODE_NAME", "")) for each in self.container["args"]
        ]
        command = [*with_mounts(mounts), Path(sys.executable).with_name("kubevitals"), *arguments]
        return self._host.start(self.container["name"], command, env)
