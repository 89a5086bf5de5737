# A monitor as a deployment on a work pool whose workers have Driftline installed. See docs/operations.md.
# Workers run in temporary folders, so both variables below must hold absolute paths when you deploy.
# Secrets belong in the worker's own environment: whatever is written here, Prefect stores in clear.
name: driftline

deployments:
  - name: loans
    entrypoint: driftline.flows.flow.run_monitor
    parameters:
      monitor: "{{ $MONITOR_FILE }}"
    schedules:
      - cron: "0 2 * * *"
        timezone: UTC # the same as the monitor's
    concurrency_limit: 1
    work_pool:
      name: driftline
      job_variables:
        env:
          DRIFTLINE_HOME: "{{ $DRIFTLINE_HOME }}"
    # The flow is imported from the installed package, so no code is fetched.
    pull:
      - prefect.deployments.steps.set_working_directory:
          directory: "{{ $DRIFTLINE_HOME }}"
