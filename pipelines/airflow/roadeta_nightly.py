"""Retrain roadeta every night, then score a batch.

Airflow keeps its own environment. Its workers need the variables of `nightly.env`, with `roadeta` on their PATH.
"""

from datetime import UTC, datetime

from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG

with DAG(
    "roadeta_nightly",
    schedule="30 3 * * *",
    start_date=datetime(2000, 1, 1, tzinfo=UTC),
    max_active_runs=1,
    catchup=False,
):
    retrain = BashOperator(
        task_id="retrain",
        bash_command='roadeta retrain --config "$ROADETA_CONFIG" --until "$UNTIL"',
        env={"UNTIL": "{{ (dag_run.logical_date or dag_run.run_after).isoformat() }}"},
        append_env=True,
        retries=0,  # a day that is set aside is reported once, so a retry would hide it
    )
    score = BashOperator(
        task_id="score",
        bash_command='roadeta score "$ROADETA_QUERIES" --model "$ROADETA_MODEL" --out "$ROADETA_ETAS"',
        trigger_rule="all_done",  # a failed retraining leaves the champion in place
    )
    # A run takes its state from its last task, which is therefore one that needs both.
    retrain >> score
    [retrain, score] >> EmptyOperator(task_id="done")
