name: diagnose
