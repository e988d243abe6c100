"""The library: daemons, jobs, value types, constants and errors.

Suites take some standard modules from ``import *`` too.
"""

import ast
import base64
import collections
import copy
import datetime
import grp
import json
import logging
import os
import pickle
import pwd
import random
import re
import socket
import string
import sys
import tempfile
import threading
import time
import traceback
from collections import OrderedDict

from ptl.lib.core.constants import *
from ptl.lib.core.errors import *
from ptl.lib.core.ifl import *
from ptl.lib.core.types import *
from ptl.lib.core.users import *
from ptl.lib.daemons.comm import Comm
from ptl.lib.daemons.fairshare import Fairshare, FairshareNode, FairshareTree
from ptl.lib.daemons.init_services import PBSInitServices
from ptl.lib.daemons.mom import MoM
from ptl.lib.daemons.scheduler import Scheduler
from ptl.lib.daemons.server import Server
from ptl.lib.daemons.service import PBSService
from ptl.lib.formats.batchutils import BatchUtils
from ptl.lib.formats.holidays import Holidays
from ptl.lib.objects.arguments import api_to_cli
from ptl.lib.objects.base import PBSObject
from ptl.lib.objects.entities import Entity, EquivClass, Hook, Limit, Policy, Queue, Resource
from ptl.lib.objects.interactive import InteractiveJob
from ptl.lib.objects.job import Job
from ptl.lib.objects.reservation import Reservation
from ptl.lib.objects.resource_resv import ResourceResv
from ptl.lib.shell.cliutils import CliUtils
from ptl.lib.shell.dshutils import DshUtils, get_method_name
from ptl.lib.shell.procutils import ProcUtils

__all__ = [name for name in dir() if not name.startswith("_")]
