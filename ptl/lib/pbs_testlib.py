"""The library: daemons, jobs, value types, constants and errors.

Suites take some standard modules from ``import *`` too. Importing this puts the settings of
``/etc/ptl.conf`` in force.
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
from ptl.lib.daemons.init_services import PBSInitServices
from ptl.lib.daemons.mom.handle import MoM, get_mom_obj
from ptl.lib.daemons.scheduler.fairshare import Fairshare, FairshareNode, FairshareTree
from ptl.lib.daemons.scheduler.handle import Scheduler
from ptl.lib.daemons.server.actions import ExpectAction, ExpectActions
from ptl.lib.daemons.server.handle import Server
from ptl.lib.daemons.service import PBSService
from ptl.lib.formats.batchutils import BatchUtils
from ptl.lib.formats.config.holidays import Holidays
from ptl.lib.objects.arguments import api_to_cli, convert_api_to_cli
from ptl.lib.objects.base import PBSObject
from ptl.lib.objects.config import PtlConfig
from ptl.lib.objects.entities import Entity, EquivClass, Hook, Limit, Policy, Queue, Resource
from ptl.lib.objects.interactive import InteractiveJob
from ptl.lib.objects.job import Job
from ptl.lib.objects.reservation import Reservation
from ptl.lib.objects.resource_resv import ResourceResv
from ptl.lib.shell.cliutils import CliUtils
from ptl.lib.shell.dshutils import DshUtils, get_method_name
from ptl.lib.shell.procutils import ProcUtils

__all__ = [
    "ADMIN_USER", "API_OK", "ATTR_A", "ATTR_J", "ATTR_M", "ATTR_N", "ATTR_R", "ATTR_RESC_FLAG",
    "ATTR_RESC_TYPE", "ATTR_S", "ATTR_W", "BAD_PASSWORD_HOLD", "BUILD_USER", "DAEMON_SERVICE_USER",
    "DAEMON_USER", "DATA_USER", "DECR", "DFLT", "EQ", "EXPECT_MAP", "GE", "GRP_AGT", "GRP_PBS",
    "GT", "HOOK", "HOST", "IFL_ALTER", "IFL_DELETE", "IFL_MSG", "IFL_RALTER", "IFL_SELECT",
    "IFL_SUBMIT", "IFL_TERMINATE", "INCR", "JOB", "LE", "LT", "MATCH", "MATCH_RE", "MGR_CMD_ACTIVE",
    "MGR_CMD_CREATE", "MGR_CMD_DELETE", "MGR_CMD_EXPORT", "MGR_CMD_IMPORT", "MGR_CMD_LIST",
    "MGR_CMD_NONE", "MGR_CMD_PRINT", "MGR_CMD_SET", "MGR_CMD_UNSET", "MGR_OBJ_HOOK", "MGR_OBJ_HOST",
    "MGR_OBJ_JOB", "MGR_OBJ_NODE", "MGR_OBJ_NONE", "MGR_OBJ_PBS_HOOK", "MGR_OBJ_QUEUE",
    "MGR_OBJ_RESV", "MGR_OBJ_RSC", "MGR_OBJ_SCHED", "MGR_OBJ_SERVER", "MGR_OBJ_VNODE", "MGR_USER",
    "MSG_ERR", "MSG_OUT", "NE", "NODE", "NOT", "OPER_USER", "OTHER_HOLD", "OTHER_USER",
    "PBSROOT_USER", "PBSTEST_USER", "PBS_ALL_GROUPS", "PBS_ALL_USERS", "PBS_BUILD_USERS",
    "PBS_CMD_MAP", "PBS_CMD_TO_OP", "PBS_DAEMON_SERVICE_USERS", "PBS_DATA_USERS", "PBS_GROUPS",
    "PBS_HOOK", "PBS_MGR_USERS", "PBS_OBJ_MAP", "PBS_OPER_USERS", "PBS_ROOT_USERS", "PBS_USERS",
    "PSYCOPG", "PTL_ALL", "PTL_AND", "PTL_API", "PTL_ATTROP_TO_STR", "PTL_CLI", "PTL_COUNTER",
    "PTL_FALSE", "PTL_FILTER", "PTL_FORMULA", "PTL_NOARG", "PTL_NONE", "PTL_OP_TO_STR", "PTL_OR",
    "PTL_STR_TO_OP", "PTL_TRUE", "QUEUE", "REQUIRED_USERS", "RESOURCES_AVAILABLE",
    "RESOURCES_TOTAL", "RESV", "ROOT_GRP", "ROOT_USER", "RSC", "SCHED", "SERVER", "SET",
    "SHUT_DELAY", "SHUT_IMMEDIATE", "SHUT_QUICK", "SHUT_WHO_IDLESECDRY", "SHUT_WHO_MOM",
    "SHUT_WHO_SCHED", "SHUT_WHO_SECDONLY", "SHUT_WHO_SECDRY", "SYSTEM_HOLD", "TEST_USER",
    "TEST_USER1", "TEST_USER2", "TEST_USER3", "TEST_USER4", "TEST_USER5", "TEST_USER6",
    "TEST_USER7", "TSTGRP0", "TSTGRP1", "TSTGRP2", "TSTGRP3", "TSTGRP4", "TSTGRP5", "TSTGRP6",
    "TSTGRP7", "TST_USR", "TST_USR1", "UNSET", "USER_HOLD", "VNODE", "ATTR_Arglist",
    "ATTR_DefaultChunk", "ATTR_EligibleTimeEnable", "ATTR_FLicenses", "ATTR_FlatUID",
    "ATTR_HOOK_alarm", "ATTR_HOOK_debug", "ATTR_HOOK_enable", "ATTR_HOOK_event",
    "ATTR_HOOK_fail_action", "ATTR_HOOK_order", "ATTR_HOOK_type", "ATTR_HOOK_user", "ATTR_HasNodes",
    "ATTR_JobHistoryDuration", "ATTR_JobHistoryEnable", "ATTR_NODE_HPCBP_Stage_protocol",
    "ATTR_NODE_HPCBP_User_name", "ATTR_NODE_HPCBP_WS_address", "ATTR_NODE_HPCBP_enable",
    "ATTR_NODE_Host", "ATTR_NODE_License", "ATTR_NODE_LicenseInfo", "ATTR_NODE_Mom",
    "ATTR_NODE_NoMultiNode", "ATTR_NODE_No_Tasks", "ATTR_NODE_Port", "ATTR_NODE_ProvisionEnable",
    "ATTR_NODE_Sharing", "ATTR_NODE_TopologyInfo", "ATTR_NODE_current_aoe",
    "ATTR_NODE_in_multivnode_host", "ATTR_NODE_jobs", "ATTR_NODE_last_state_change_time",
    "ATTR_NODE_last_used_time", "ATTR_NODE_np", "ATTR_NODE_ntype", "ATTR_NODE_pcpus",
    "ATTR_NODE_properties", "ATTR_NODE_resv_enable", "ATTR_NODE_resvs", "ATTR_NODE_state",
    "ATTR_NodeGroupEnable", "ATTR_NodeGroupKey", "ATTR_PNames", "ATTR_ReqCred",
    "ATTR_ReqCredEnable", "ATTR_ResvEnable", "ATTR_SchedHost", "ATTR_SchedSelect", "ATTR_SvrHost",
    "ATTR_X11_cookie", "ATTR_X11_port", "ATTR_a", "ATTR_accrue_type", "ATTR_acct_id",
    "ATTR_aclResvgren", "ATTR_aclResvgroup", "ATTR_aclResvhost", "ATTR_aclResvhten",
    "ATTR_aclResvuren", "ATTR_aclResvuser", "ATTR_aclgren", "ATTR_aclgroup", "ATTR_aclhost",
    "ATTR_aclhten", "ATTR_aclroot", "ATTR_acluren", "ATTR_acluser", "ATTR_altid", "ATTR_altid2",
    "ATTR_altrouter", "ATTR_array", "ATTR_array_id", "ATTR_array_index",
    "ATTR_array_indices_remaining", "ATTR_array_indices_submitted", "ATTR_array_state_count",
    "ATTR_auth_g", "ATTR_auth_h", "ATTR_auth_u", "ATTR_backfill_depth", "ATTR_block", "ATTR_c",
    "ATTR_chkptmin", "ATTR_comment", "ATTR_convert", "ATTR_cookie", "ATTR_count", "ATTR_cred",
    "ATTR_ctime", "ATTR_defnode", "ATTR_del_idle_time", "ATTR_depend", "ATTR_dfltqdelargs",
    "ATTR_dfltqsubargs", "ATTR_dfltque", "ATTR_do_not_span_psets", "ATTR_e", "ATTR_egroup",
    "ATTR_eligible_time", "ATTR_enable", "ATTR_estimated", "ATTR_etime", "ATTR_euser",
    "ATTR_exechost", "ATTR_exechost2", "ATTR_executable", "ATTR_execvnode", "ATTR_exit_status",
    "ATTR_fromroute", "ATTR_g", "ATTR_gridname", "ATTR_h", "ATTR_hashname",
    "ATTR_history_timestamp", "ATTR_hopcount", "ATTR_inter", "ATTR_j", "ATTR_job",
    "ATTR_job_kill_delay", "ATTR_job_requeue_timeout", "ATTR_job_sort_formula", "ATTR_jobdir",
    "ATTR_k", "ATTR_killdelay", "ATTR_l", "ATTR_license_count", "ATTR_license_linger",
    "ATTR_license_max", "ATTR_license_min", "ATTR_locsvrs", "ATTR_logevents", "ATTR_logfile",
    "ATTR_m", "ATTR_mailfrom", "ATTR_managers", "ATTR_max_concurrent_prov",
    "ATTR_max_job_sequence_id", "ATTR_max_queued", "ATTR_max_queued_res", "ATTR_max_run",
    "ATTR_max_run_res", "ATTR_max_run_res_soft", "ATTR_max_run_soft", "ATTR_max_run_subjobs",
    "ATTR_maxarraysize", "ATTR_maxgroupres", "ATTR_maxgroupressoft", "ATTR_maxgrprun",
    "ATTR_maxgrprunsoft", "ATTR_maxque", "ATTR_maxrun", "ATTR_maxuserres", "ATTR_maxuserressoft",
    "ATTR_maxuserrun", "ATTR_maxuserrunsoft", "ATTR_metaid", "ATTR_mtime", "ATTR_name",
    "ATTR_nodefailrq", "ATTR_nodemux", "ATTR_nodepack", "ATTR_number", "ATTR_o", "ATTR_operators",
    "ATTR_owner", "ATTR_p", "ATTR_pbs_license_info", "ATTR_power_provisioning", "ATTR_project",
    "ATTR_q", "ATTR_qrank", "ATTR_qtime", "ATTR_qtype", "ATTR_queryother", "ATTR_queue", "ATTR_r",
    "ATTR_refresh", "ATTR_rel_list", "ATTR_released", "ATTR_rescassn", "ATTR_rescavail",
    "ATTR_resccost", "ATTR_rescdflt", "ATTR_rescmax", "ATTR_rescmin", "ATTR_resendtermdelay",
    "ATTR_restrict_res_to_release_on_suspend", "ATTR_resvTag", "ATTR_resv_ID", "ATTR_resv_Tag",
    "ATTR_resv_alter_revert", "ATTR_resv_count", "ATTR_resv_duration", "ATTR_resv_end",
    "ATTR_resv_execvnodes", "ATTR_resv_idx", "ATTR_resv_name", "ATTR_resv_nodes", "ATTR_resv_owner",
    "ATTR_resv_post_processing", "ATTR_resv_retry", "ATTR_resv_retry_init", "ATTR_resv_retry_time",
    "ATTR_resv_rrule", "ATTR_resv_standing", "ATTR_resv_start", "ATTR_resv_state",
    "ATTR_resv_substate", "ATTR_resv_timezone", "ATTR_rndzretry", "ATTR_routedest",
    "ATTR_routeheld", "ATTR_routelife", "ATTR_routeretry", "ATTR_routewait", "ATTR_rpp_highwater",
    "ATTR_rpp_max_pkt_check", "ATTR_rpp_retry", "ATTR_rsvexpdt", "ATTR_rsvsync", "ATTR_runcount",
    "ATTR_sample_starttime", "ATTR_sandbox", "ATTR_sched_cycle_len", "ATTR_sched_hint",
    "ATTR_sched_preempt_enforce_resumption", "ATTR_sched_server_dyn_res_alarm", "ATTR_schedit",
    "ATTR_scheduling", "ATTR_security", "ATTR_server", "ATTR_session", "ATTR_soft_time",
    "ATTR_stagein", "ATTR_stageout", "ATTR_stageout_status", "ATTR_start", "ATTR_state",
    "ATTR_status", "ATTR_stime", "ATTR_submit_arguments", "ATTR_substate", "ATTR_syscost",
    "ATTR_tolerate_node_failures", "ATTR_total", "ATTR_u", "ATTR_umask", "ATTR_used", "ATTR_v",
    "ATTR_version", "BatchUtils", "CliUtils", "Comm", "DshUtils", "Entity", "EquivClass",
    "ExpectAction", "ExpectActions", "Fairshare", "FairshareNode", "FairshareTree", "Holidays",
    "Hook", "InteractiveJob", "Job", "Limit", "MoM", "OrderedDict", "PBSInitServices", "PBSObject",
    "PBSService", "PbsAlterError", "PbsAttribute", "PbsBatchObject", "PbsBatchStatus",
    "PbsConfigError", "PbsConnectError", "PbsDeleteError", "PbsDeljobError", "PbsDelresvError",
    "PbsFairshareError", "PbsGroup", "PbsHoldError", "PbsInitServicesError", "PbsManagerError",
    "PbsMessageError", "PbsMomConfigError", "PbsMoveError", "PbsOrderError", "PbsQdisableError",
    "PbsQenableError", "PbsQstartError", "PbsQstopError", "PbsQtermError", "PbsReleaseError",
    "PbsRerunError", "PbsResourceError", "PbsResvAlterError", "PbsRunError", "PbsSchedConfigError",
    "PbsSelectError", "PbsServiceError", "PbsSignalError", "PbsStatusError", "PbsSubmitError",
    "PbsTypeArray", "PbsTypeAttribute", "PbsTypeChunk", "PbsTypeDuration", "PbsTypeExecHost",
    "PbsTypeExecVnode", "PbsTypeFGCLimit", "PbsTypeJobId", "PbsTypeLicenseCount", "PbsTypeList",
    "PbsTypeSelect", "PbsTypeSize", "PbsTypeVariableList", "PbsUser", "Policy", "ProcUtils",
    "PtlConfig", "PtlException", "PtlExpectError", "PtlFailureException", "PtlLogMatchError",
    "PtlUtilError", "Queue", "Reservation", "Resource", "ResourceResv", "Scheduler", "Server",
    "api_to_cli", "ast", "base64", "collections", "convert_api_to_cli", "copy", "datetime",
    "get_method_name", "get_mom_obj", "grp", "json", "logging", "os", "pickle", "pwd", "random",
    "re", "socket", "string", "sys", "tempfile", "threading", "time", "traceback",
]  # fmt: skip

PtlConfig()
