"""Prints what Ansible makes of some inventories, as JSON.

Usage: ask_ansible.py "SOURCE..." LIMIT...

For each limit, it lists the name, address, port and user of the selected hosts, with templates
filled in. It uses the code behind `ansible --list-hosts`, but starts Ansible only once.
"""

import json
import sys

from ansible.inventory.manager import InventoryManager
from ansible.parsing.dataloader import DataLoader
from ansible.plugins.loader import init_plugin_loader
from ansible.template import Templar
from ansible.vars.manager import VariableManager

init_plugin_loader()
loader = DataLoader()
inventory = InventoryManager(loader, sys.argv[1].split())
manager = VariableManager(loader, inventory)


def describe(host):
    variables = manager.get_vars(host=host)
    templar = Templar(loader, variables)
    fields = {"ansible_host": host.name, "ansible_port": "-", "ansible_user": "-"}
    values = [templar.template(variables.get(name, default)) for name, default in fields.items()]
    return " ".join(map(str, [host.name, *values]))


def select(limit):
    inventory.subset(limit)
    return sorted(map(describe, inventory.get_hosts("all")))


json.dump([select(limit) for limit in sys.argv[2:]], sys.stdout)
