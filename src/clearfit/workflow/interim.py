"""Until `fit` imports these itself."""

from clearfit.workflow.diagnose import diagnose_fit as diagnose_fit
from clearfit.workflow.report import report_html as report_html
from clearfit.workflow.report_evidence import gather_evidence as gather_evidence
